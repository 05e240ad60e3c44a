/* SPDX-License-Identifier: GPL-2.0-only */
#include "internals/short_path/scanner.h"

#include "detect-content.h"
#include "util-time.h"

#define MAX_SCANNERS 256

/* Copied from its signature, which a reload may free at any time. */
struct pattern {
    uint32_t signature;
    struct size_range sizes;
    unsigned flags;
    hs_expr_ext_t bounds;
    char* expression;
};

struct scanner {
    hs_database_t* database;
    uint32_t engine_version;
    uint32_t users;
    bool is_begun;
    uint32_t count;
    struct pattern patterns[];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct scanner* scanners[MAX_SCANNERS];

static void free_scanner(struct scanner* scanner) {
    for (uint32_t i = 0; i < scanner->count; ++i) SCFree(scanner->patterns[i].expression);
    hs_free_database(scanner->database);
    SCFree(scanner);
}

static char* escape(const uint8_t* bytes, size_t size) {
    char* expression = SCCalloc(4 * size + 1, 1);
    for (size_t i = 0; expression != NULL && i < size; ++i)
        snprintf(expression + 4 * i, 5, "\\x%02x", bytes[i]);
    return expression;
}

/* Suricata's own scan has looser bounds, and a signature that changes something may do so before it fails. */
static hs_expr_ext_t bounds_of(const Signature* signature, const DetectContentData* content) {
    const uint32_t varying = DETECT_CONTENT_DISTANCE | DETECT_CONTENT_WITHIN | DETECT_CONTENT_OFFSET_VAR |
                             DETECT_CONTENT_DEPTH_VAR | DETECT_CONTENT_FAST_PATTERN_CHOP;
    if ((content->flags & varying) != 0 || classify(signature) != PURE) return (hs_expr_ext_t){0};
    hs_expr_ext_t bounds = {.min_offset = content->offset + content->content_len,
                            .max_offset = content->depth};
    if (content->offset != 0) bounds.flags |= HS_EXT_FLAG_MIN_OFFSET;
    if (bounds.max_offset >= bounds.min_offset) bounds.flags |= HS_EXT_FLAG_MAX_OFFSET;
    return bounds;
}

static struct pattern pattern_of(const Signature* signature) {
    const DetectContentData* content = fast_pattern_of(signature);
    const bool is_chopped = (content->flags & DETECT_CONTENT_FAST_PATTERN_CHOP) != 0;
    return (struct pattern){
        .signature = signature->iid,
        .sizes = sizes_for(signature),
        .flags = HS_FLAG_SINGLEMATCH | ((content->flags & DETECT_CONTENT_NOCASE) != 0 ? HS_FLAG_CASELESS : 0),
        .bounds = bounds_of(signature, content),
        .expression = is_chopped ? escape(content->content + content->fp_chop_offset, content->fp_chop_len)
                                 : escape(content->content, content->content_len)};
}

static struct scanner* make_scanner(uint32_t engine_version, const Signature* const* signatures,
                                    uint32_t count) {
    struct scanner* scanner = SCCalloc(1, sizeof *scanner + count * sizeof(struct pattern));
    if (scanner == NULL) return NULL;
    *scanner = (struct scanner){.engine_version = engine_version, .count = count};
    for (uint32_t i = 0; i < count; ++i) {
        scanner->patterns[i] = pattern_of(signatures[i]);
        if (scanner->patterns[i].expression != NULL) continue;
        free_scanner(scanner);
        return NULL;
    }
    return scanner;
}

static bool is_for(const struct scanner* scanner, uint32_t engine_version, const Signature* const* signatures,
                   uint32_t count) {
    if (scanner->engine_version != engine_version || scanner->count != count) return false;
    for (uint32_t i = 0; i < count; ++i) {
        if (scanner->patterns[i].signature != signatures[i]->iid) return false;
    }
    return true;
}

/* The place of that scanner, or else a free one, or else NULL. */
static struct scanner** place_for(uint32_t engine_version, const Signature* const* signatures,
                                  uint32_t count) {
    struct scanner** free_place = NULL;
    for (struct scanner** place = scanners; place != scanners + MAX_SCANNERS; ++place) {
        if (*place == NULL) {
            free_place = place;
        } else if (is_for(*place, engine_version, signatures, count)) {
            return place;
        }
    }
    return free_place;
}

struct scanner* order_scanner(uint32_t engine_version, const Signature* const* signatures, uint32_t count) {
    pthread_mutex_lock(&mutex);
    struct scanner** place = place_for(engine_version, signatures, count);
    if (place != NULL && *place == NULL) *place = make_scanner(engine_version, signatures, count);
    struct scanner* scanner = place != NULL ? *place : NULL;
    if (scanner != NULL) ++scanner->users;
    pthread_mutex_unlock(&mutex);
    /* No packet waits in a replay, and its counters should be the same each time. */
    if (!TimeModeIsLive()) compile_scanners();
    return scanner;
}

void release_scanner(struct scanner* scanner) {
    pthread_mutex_lock(&mutex);
    const bool is_unused = --scanner->users == 0;
    for (unsigned i = 0; is_unused && i < MAX_SCANNERS; ++i) {
        if (scanners[i] == scanner) scanners[i] = NULL;
    }
    pthread_mutex_unlock(&mutex);
    if (is_unused) free_scanner(scanner);
}

/* If this fails, the scanner is never ready, and its flows stay on the lane. */
static void compile(struct scanner* scanner) {
    const char** expressions = SCCalloc(scanner->count, sizeof(const char*));
    const hs_expr_ext_t** bounds = SCCalloc(scanner->count, sizeof(const hs_expr_ext_t*));
    unsigned* flags = SCCalloc(scanner->count, sizeof *flags);
    unsigned* numbers = SCCalloc(scanner->count, sizeof *numbers);
    if (expressions != NULL && bounds != NULL && flags != NULL && numbers != NULL) {
        for (uint32_t i = 0; i < scanner->count; ++i) {
            expressions[i] = scanner->patterns[i].expression;
            bounds[i] = &scanner->patterns[i].bounds;
            flags[i] = scanner->patterns[i].flags;
            numbers[i] = i;
        }
        hs_database_t* database = NULL;
        hs_compile_error_t* error = NULL;
        if (hs_compile_ext_multi(expressions, flags, numbers, bounds, scanner->count, HS_MODE_BLOCK, NULL,
                                 &database, &error) != HS_SUCCESS)
            SCLogWarning("the short path cannot scan for %u patterns: %s", scanner->count, error->message);
        hs_free_compile_error(error);
        __atomic_store_n(&scanner->database, database, __ATOMIC_RELEASE);
    }
    SCFree((void*)expressions);
    SCFree((void*)bounds);
    SCFree(flags);
    SCFree(numbers);
}

static struct scanner* take_order(void) {
    struct scanner* ordered = NULL;
    pthread_mutex_lock(&mutex);
    for (unsigned i = 0; i < MAX_SCANNERS && ordered == NULL; ++i) {
        if (scanners[i] != NULL && !scanners[i]->is_begun) ordered = scanners[i];
    }
    if (ordered != NULL) {
        ordered->is_begun = true;
        ++ordered->users;
    }
    pthread_mutex_unlock(&mutex);
    return ordered;
}

/* One at a time, so that the thread's other work does not wait for long. */
void compile_scanners(void) {
    struct scanner* scanner = take_order();
    if (scanner == NULL) return;
    compile(scanner);
    release_scanner(scanner);
}

bool is_ready(const struct scanner* scanner, hs_scratch_t** scratch) {
    const hs_database_t* database = __atomic_load_n(&scanner->database, __ATOMIC_ACQUIRE);
    return database != NULL && hs_alloc_scratch(database, scratch) == HS_SUCCESS;
}

struct scan {
    const struct scanner* scanner;
    uint16_t size;
};

/* The scan goes on if the signature's dsize rules it out. */
static int on_match(unsigned number, unsigned long long from, unsigned long long to, unsigned flags,
                    void* data) {
    (void)from;
    (void)to;
    (void)flags;
    const struct scan* scan = data;
    return is_in_range(scan->scanner->patterns[number].sizes, scan->size);
}

bool finds_nothing(const struct scanner* scanner, hs_scratch_t* scratch, const uint8_t* data, uint16_t size) {
    struct scan scan = {scanner, size};
    return hs_scan(scanner->database, (const char*)data, size, 0, scratch, on_match, &scan) == HS_SUCCESS;
}
