"""Files that stay whole: checksums, the cache, locks, the manifest and safe publishing."""
