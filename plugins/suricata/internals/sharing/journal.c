/* SPDX-License-Identifier: GPL-2.0-only */
#include "internals/sharing/journal.h"

#include "datasets-context-json.h"
#include "datasets-ipv4.h"
#include "datasets-ipv6.h"
#include "datasets-md5.h"
#include "datasets-sha256.h"
#include "datasets-string.h"

#include <sys/file.h>

static void print_hex(FILE* out, const uint8_t* bytes, size_t size) {
    for (size_t i = 0; i < size; ++i) fprintf(out, "%02x", bytes[i]);
}

static void print_base64(FILE* out, const StringType* string) {
    enum { piece = 768 }; /* whole groups of three */
    for (uint32_t at = 0; at < string->len; at += piece) {
        uint8_t text[piece / 3 * 4 + 1];
        unsigned long size = sizeof text;
        if (SCBase64Encode(string->ptr + at, MIN(string->len - at, piece), text, &size) == SC_BASE64_OK)
            fputs((const char*)text, out);
    }
}

/* A set of both families keeps an IPv4 address in the first four bytes. */
static void print_address(FILE* out, const uint8_t* bytes, size_t size) {
    static const uint8_t zeros[12];
    char text[INET6_ADDRSTRLEN];
    fputs(inet_ntop(memcmp(bytes + 4, zeros, size - 4) == 0 ? AF_INET : AF_INET6, bytes, text, sizeof text),
          out);
}

/* Returns where the value has its JSON, if its set is of that kind. */
static const DataJsonType* print_value(FILE* out, enum DatasetTypes type, const void* value) {
    switch (type) {
        case DATASET_TYPE_MD5: print_hex(out, value, 16); return &((const Md5Type*)value)->json;
        case DATASET_TYPE_SHA256: print_hex(out, value, 32); return &((const Sha256Type*)value)->json;
        case DATASET_TYPE_IPV4: print_address(out, value, 4); return &((const IPv4Type*)value)->json;
        case DATASET_TYPE_IPV6: print_address(out, value, 16); return &((const IPv6Type*)value)->json;
        default: print_base64(out, value); return &((const StringType*)value)->json;
    }
}

/* The numbers have a fixed width, so that one write replaces the line. */
static void write_save_record(const struct journal* journal, const Dataset* set, off_t file_size) {
    char folder[PATH_MAX] = "";
    if (set->save[0] != '/' && getcwd(folder, sizeof folder) == NULL) return;
    char line[2 * PATH_MAX + 64];
    const int size = snprintf(line, sizeof line, "%020lld %020lld %s/%s\n", (long long)journal->applied,
                              (long long)file_size, folder, set->save + (set->save[0] == '/' ? 1 : 0));
    if (pwrite(journal->save_record, line, size, 0) != size)
        SCLogWarning("cannot record the save of the dataset %s: %s", set->name, strerror(errno));
}

void record_save(const struct journal* journal, const Dataset* set) {
    struct stat file;
    if (journal->save_record >= 0 && stat(set->save, &file) == 0)
        write_save_record(journal, set, file.st_size);
}

static void open_save_record(struct journal* journal, int folder, const char* name, const Dataset* set) {
    journal->save_record = openat(folder, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (journal->save_record >= 0 && lseek(journal->save_record, 0, SEEK_END) == 0)
        write_save_record(journal, set, 0);
}

bool open_journal(struct journal* journal, int folder, const Dataset* set) {
    char name[2 * sizeof set->name + 32];
    int size = snprintf(name, sizeof name, "%d-", set->type);
    for (const char* letter = set->name; *letter != '\0'; ++letter)
        size += snprintf(name + size, sizeof name - size, "%02x", tolower((unsigned char)*letter));
    const int file = openat(folder, name, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    *journal = (struct journal){.file = file >= 0 ? fdopen(file, "r") : NULL,
                                .save_record = -1,
                                .type = set->type,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    if (journal->file == NULL) return false;
    strlcat(name, ".saved", sizeof name);
    if (set->save[0] != '\0') open_save_record(journal, folder, name, set);
    return true;
}

void note_change(struct journal* journal, char sign, const void* value) {
    pthread_mutex_lock(&journal->lock);
    if (journal->changes == NULL) journal->changes = open_memstream(&journal->text, &journal->size);
    FILE* out = journal->changes;
    if (out != NULL && ftell(out) < JOURNAL_BYTES) {
        fprintf(out, "\n%c", sign);
        const DataJsonType* json = print_value(out, journal->type, value);
        if (sign == '+' && journal->has_json && json->value != NULL) {
            fputc(' ', out);
            for (size_t i = 0; i < json->len && json->value[i] != '\0'; ++i)
                fputc(json->value[i] == '\n' ? ' ' : json->value[i], out);
        }
        if (sign == '-') fprintf(out, " %lld", journal->feed_time);
        fputc(';', out);
    }
    pthread_mutex_unlock(&journal->lock);
}

bool lock_journal(struct journal* journal, unsigned patience_ms) {
    while (flock(fileno(journal->file), LOCK_EX | LOCK_NB) != 0) {
        if (patience_ms-- == 0) return false;
        usleep(1000);
    }
    return true;
}

void unlock_journal(struct journal* journal) {
    flock(fileno(journal->file), LOCK_UN);
}

static off_t size_of(const struct journal* journal) {
    struct stat file;
    return fstat(fileno(journal->file), &file) == 0 ? file.st_size : journal->applied;
}

bool has_news(struct journal* journal) {
    return __atomic_load_n(&journal->changes, __ATOMIC_RELAXED) != NULL ||
           size_of(journal) != journal->applied;
}

/* Suricata's functions for a serialized value refuse a long string, which a rule can add all the same. */
static void change_value(Dataset* set, const char* value, bool adds) {
    if (set->type != DATASET_TYPE_STRING) {
        adds ? DatasetAddSerialized(set, value) : DatasetRemoveSerialized(set, value);
        return;
    }
    const size_t size = strlen(value);
    uint8_t* bytes = SCMalloc(SCBase64DecodeBufferSize((uint32_t)size) + 1);
    if (bytes == NULL) return;
    const uint32_t length = SCBase64Decode((const uint8_t*)value, size, SCBase64ModeStrict, bytes);
    if (length != 0) adds ? DatasetAdd(set, bytes, length) : DatasetRemove(set, bytes, length);
    SCFree(bytes);
}

static void apply_change(const struct journal* journal, Dataset* set, char* line) {
    char* rest = strchr(line, ' ');
    if (rest != NULL) *rest++ = '\0';
    if (line[0] == '-' && rest != NULL && strtoll(rest, NULL, 10) == journal->feed_time) {
        change_value(set, line + 1, false);
    } else if (line[0] == '+' && rest != NULL) {
        DatajsonAddSerialized(set, line + 1, rest);
    } else if (line[0] == '+') {
        change_value(set, line + 1, true);
    }
}

bool apply_others_changes(struct journal* journal, Dataset* set) {
    const off_t end = size_of(journal);
    if (end == journal->applied) return false;
    fflush(journal->file);
    fseeko(journal->file, MAX(journal->applied, end - JOURNAL_BYTES), SEEK_SET);
    char* line = NULL;
    size_t room = 0;
    /* Each change starts with its line break, so what comes before the first is no change. */
    for (bool is_first = true; getline(&line, &room, journal->file) > 0; is_first = false) {
        const size_t size = strcspn(line, "\n");
        if (is_first || size < 2 || line[size - 1] != ';') continue;
        line[size - 1] = '\0';
        apply_change(journal, set, line);
    }
    free(line);
    journal->applied = end;
    return true;
}

bool append_own_changes(struct journal* journal) {
    pthread_mutex_lock(&journal->lock);
    const bool has_changes = journal->changes != NULL;
    if (has_changes) fclose(journal->changes);
    journal->changes = NULL;
    char* text = journal->text;
    const size_t size = journal->size;
    pthread_mutex_unlock(&journal->lock);
    if (!has_changes) return false;

    const int file = fileno(journal->file);
    if (write(file, text, size) != (ssize_t)size)
        SCLogWarning("other instances will miss changes to a dataset, because %s is full",
                     IDSLB_RUNTIME_ROOT);
    free(text);
    journal->applied = size_of(journal);
    if (journal->applied > JOURNAL_BYTES)
        (void)fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                        journal->applied - JOURNAL_BYTES);
    return true;
}

struct listing {
    FILE* out;
    enum DatasetTypes type;
};

/* Suricata's walk gives its context only to the second of these two. */
static int pass_entry(const void* value, char* out, size_t size) {
    (void)size;
    memcpy(out, (const void*)&value, sizeof value);
    return sizeof value;
}

static int list_entry(void* context, const uint8_t* passed, const uint32_t size) {
    const struct listing* listing = context;
    const void* value = NULL;
    memcpy((void*)&value, passed, size);
    print_value(listing->out, listing->type, value);
    return fputc('\n', listing->out);
}

static int note_entry(void* journal, const uint8_t* passed, const uint32_t size) {
    const void* value = NULL;
    memcpy((void*)&value, passed, size);
    note_change(journal, '+', value);
    return 0;
}

void note_all_entries(struct journal* journal, const Dataset* set) {
    THashWalk(set->hash, pass_entry, note_entry, journal);
}

static bool replace_file(const char* path, const char* text, size_t size) {
    char next[PATH_MAX + 8];
    snprintf(next, sizeof next, "%s.new", path);
    unlink(next);
    const int file = open(next, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0) return false;
    struct stat old;
    if (stat(path, &old) == 0 && fchmod(file, old.st_mode) == 0 && fchown(file, old.st_uid, old.st_gid) != 0)
        SCLogInfo("%s now belongs to Suricata's user", path);
    errno = ENOSPC; /* what a short write means */
    const bool replaced =
        write(file, text, size) == (ssize_t)size && fsync(file) == 0 && rename(next, path) == 0;
    if (!replaced) unlink(next);
    close(file);
    return replaced;
}

/* By way of memory, because the walk holds locks that workers need. */
bool save_dataset(const Dataset* set) {
    char* text = NULL;
    size_t size = 0;
    struct listing listing = {open_memstream(&text, &size), set->type};
    if (listing.out == NULL) return false;
    const bool listed = THashWalk(set->hash, pass_entry, list_entry, &listing) == 0;
    char target[PATH_MAX];
    const bool saved = fclose(listing.out) == 0 && listed &&
                       replace_file(realpath(set->save, target) != NULL ? target : set->save, text, size);
    free(text);
    return saved;
}
