"""Shows what the installed Suricata has changed in the sources that the plugin mirrors, and then runs
every test that compares the plugin with it."""

import argparse
import difflib
import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.appliance import CHECKOUT
from harness.releases import REVIEWED, installed_release, reviewed_releases

# With CI set, a test that lacks its captures fails, and is not skipped.
COMPARISON = ["env", "CI=true", "IDSLB_SEEDS=200", str(CHECKOUT / "tools/test"), "--all"]
DIGEST_LINE = re.compile(r"(?m)^([0-9a-f]{64})  (\S+)$")


class Refusal(Exception):
    pass


def mirrored_files(listing: Path) -> Iterator[tuple[str, str, str]]:
    """Gives a feature, a file's name and its digest."""
    feature = ""
    for number, line in enumerate(listing.read_text().splitlines(), 1):
        if heading := re.fullmatch(r"\[(.+)\]", line):
            feature = heading[1]
        elif feature and (entry := DIGEST_LINE.fullmatch(line)):
            yield feature, entry[2], entry[1]
        elif line and not line.startswith(("#", "releases:")):
            raise Refusal(
                f"{listing}:{number}: this is neither a [feature] nor a line of sha256sum under one"
            )


def digest_of(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def release_of(source: Path) -> str:
    script = source / "configure.ac"
    found = re.search(r"AC_INIT\(\[suricata\],\s*\[(.+?)\]", script.read_text()) if script.is_file() else None
    if not found:
        raise Refusal(f"{source} is not Suricata's source: it has no configure.ac that names a release")
    return found[1]


def fetch_source(folder: Path) -> Path:
    query = ["dpkg-query", "-W", "-f", "${source:Version}", "suricata"]
    version = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    command = ["apt-get", "source", f"suricata={version}"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise Refusal(f"cannot fetch Suricata's source. Give its folder with --source\n{result.stderr}")
    return next(path for path in folder.iterdir() if path.is_dir())


def changed_files(listing: Path, source: Path) -> dict[str, list[str]]:
    """Gives the features that rest on each."""
    changed: dict[str, list[str]] = {}
    for feature, name, digest in mirrored_files(listing):
        if digest_of(source / name) != digest:
            changed.setdefault(name, []).append(feature)
    return changed


def print_difference(name: str, old: Path, new: Path) -> None:
    before, after = (
        path.read_text(errors="replace").splitlines(keepends=True) if path.is_file() else []
        for path in (old / name, new / name)
    )
    sys.stdout.writelines(difflib.unified_diff(before, after, str(old / name), str(new / name)))


def show_changes(listing: Path, source: Path, old: Path | None) -> None:
    last = reviewed_releases(listing)[-1]
    if old and release_of(old) != last:
        raise Refusal(f"--old must be the source of {last}, and {old} has {release_of(old)}")
    changed = changed_files(listing, source)
    print(f"Mirrored files that differ between Suricata {last} and {release_of(source)}: {len(changed)}")
    for name, features in sorted(changed.items()):
        print(f"  {name}{'' if (source / name).is_file() else ' (gone)'}: {', '.join(features)}")
    if old:
        for name in sorted(changed):
            print_difference(name, old, source)
    elif changed:
        print(f"For the lines, unpack the source of {last} and give its folder with --old")


def with_release(listing: Path, source: Path) -> str:
    """The listing's new text."""
    if gone := [name for name in changed_files(listing, source) if not (source / name).is_file()]:
        raise Refusal(f"this release has no {', '.join(gone)}. List the files that took over in {listing}")
    release = release_of(source)
    releases = [*(each for each in reviewed_releases(listing) if each != release), release]
    text = re.sub(r"(?m)^releases:.*", f"releases: {' '.join(releases)}", listing.read_text())
    return DIGEST_LINE.sub(lambda entry: f"{digest_of(source / entry[2])}  {entry[2]}", text)


def compare(listing: Path, source: Path, comparison: Sequence[str], accepts: bool) -> None:
    release = release_of(source)
    if release != installed_release():
        raise Refusal(f"the source is of {release}, but the tests would run Suricata {installed_release()}")
    text = with_release(listing, source)
    sys.stdout.flush()
    if subprocess.run(comparison, check=False).returncode != 0:
        raise Refusal(f"the comparison with Suricata {release} failed")
    if accepts:
        listing.write_text(text)
        print(f"{listing} now has {release}. Name it in README.md and debian/control too")
    else:
        print("The tests found no difference. Once you have read the changes, run this again with --accept")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/review-suricata", description=__doc__)
    parser.add_argument(
        "--source", type=Path, metavar="FOLDER", help="of the new release (default: Debian's)"
    )
    parser.add_argument(
        "--old", type=Path, metavar="FOLDER", help="of the last compared release, to show the changed lines"
    )
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--show", action="store_true", help="show the changes, and run no tests")
    extent.add_argument(
        "--accept", action="store_true", help="list the release as compared, if the tests pass"
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            source = options.source or fetch_source(Path(scratch))
            show_changes(REVIEWED, source, options.old)
            if not options.show:
                compare(REVIEWED, source, COMPARISON, options.accept)
    except Refusal as refusal:
        sys.exit(f"tools/review-suricata: {refusal}")


if __name__ == "__main__":
    main()
