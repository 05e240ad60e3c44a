"""Tests that run in a QEMU guest, on real PCI drivers. No packet leaves the guest and its own bridges."""
