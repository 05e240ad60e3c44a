/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Notices when pcap-log, the file-store or tls-store cannot write in its folder. */
#include "internals/logs/logs.h"

#include "counters.h"
#include "output.h"

enum { FOR_PCAPS, FOR_FILES, FOR_CERTIFICATES };

static struct watched_folder {
    const char* output;
    const char* new_files; /* where in the folder they start */
    char* path;            /* NULL if the output is off */
    /* Workers and the upkeep thread share the rest. */
    int error;
    time_t failed_at;
    unsigned recoveries;
} folders[] = {
    [FOR_PCAPS] = {.output = "pcap-log", .new_files = ""},
    [FOR_FILES] = {.output = "file-store", .new_files = "/tmp"},
    [FOR_CERTIFICATES] = {.output = "tls-store", .new_files = ""},
};

void watch_folder(const char* output, const char* folder) {
    for (size_t i = 0; i < ARRAY_SIZE(folders); ++i) {
        if (folders[i].path != NULL || strcmp(folders[i].output, output) != 0) continue;
        if (asprintf(&folders[i].path, "%s%s", folder, folders[i].new_files) < 0) FatalError("out of memory");
    }
}

static void note_failure(struct watched_folder* folder, int error) {
    __atomic_store_n(&folder->failed_at, steady_seconds(), __ATOMIC_RELAXED);
    __atomic_store_n(&folder->error, error != 0 ? error : EIO, __ATOMIC_RELEASE);
}

/* The start of log-pcap.c's PcapLogData, which is private. A thread's data starts with a pointer to it. */
struct pcap_log {
    int use_stream_depth;
    int honor_pass_rules;
    char* bpf_filter;
    SCMutex lock;
    uint64_t packets;
    void* header;
    char* filename;
    int mode;
    int day;
    uint64_t size;
    uint64_t size_limit;
    pcap_t* handle;
    pcap_dumper_t* dumper;
};

static PacketLogger log_packet;

static bool has_known_layout(const struct pcap_log* log) {
    return log->header != NULL && (log->mode == 0 || log->mode == 1) && log->size_limit >= 1 << 20;
}

/* libpcap writes nothing more to a file that has had an error. */
static bool is_lost(FILE* file) {
    struct stat state;
    return ferror(file) != 0 || (fstat(fileno(file), &state) == 0 && state.st_nlink == 0);
}

/* Suricata starts a new file when it takes this one to be full. */
static void leave_lost_file(struct pcap_log* log) {
    if (!has_known_layout(log)) return;
    SCMutexLock(&log->lock);
    if (log->dumper != NULL && is_lost(pcap_dump_file(log->dumper))) log->size = log->size_limit;
    SCMutexUnlock(&log->lock);
}

/* libpcap returns no error from a write, so only errno shows it. */
static bool is_write_error(int error) {
    return error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO || error == EROFS ||
           error == ESTALE;
}

static int log_packet_watched(ThreadVars* thread, void* data, const Packet* packet) {
    static _Thread_local unsigned recoveries_seen;
    const unsigned recoveries = __atomic_load_n(&folders[FOR_PCAPS].recoveries, __ATOMIC_RELAXED);
    if (recoveries != recoveries_seen) leave_lost_file(*(struct pcap_log**)data);
    recoveries_seen = recoveries;
    errno = 0;
    const int result = log_packet(thread, data, packet);
    if (result != TM_ECODE_OK || is_write_error(errno)) note_failure(&folders[FOR_PCAPS], errno);
    return result;
}

static SCFiledataLogger store_data;
static ThreadInitFunc start_storing;
static _Thread_local uint16_t store_errors_counter;

static TmEcode start_storing_watched(ThreadVars* thread, const void* output, void** data) {
    const TmEcode result = start_storing(thread, output, data);
    store_errors_counter =
        StatsRegisterCounter("file_store.fs_errors", thread); /* gives the one that it has */
    return result;
}

static int store_data_watched(ThreadVars* thread, void* data, const Packet* packet, File* file,
                              void* transaction, const uint64_t transaction_id, const uint8_t* bytes,
                              uint32_t size, uint8_t flags, uint8_t direction) {
    const uint64_t errors = StatsGetLocalCounterValue(thread, store_errors_counter);
    errno = 0;
    const int result =
        store_data(thread, data, packet, file, transaction, transaction_id, bytes, size, flags, direction);
    if (StatsGetLocalCounterValue(thread, store_errors_counter) != errors || is_write_error(errno))
        note_failure(&folders[FOR_FILES], errno);
    return result;
}

void watch_folder_loggers(void) {
    OutputModule* module = OutputGetModuleByConfName("pcap-log");
    if (module != NULL) {
        log_packet = module->PacketLogFunc;
        module->PacketLogFunc = log_packet_watched;
    }
    module = OutputGetModuleByConfName("file-store");
    if (module != NULL) {
        store_data = module->FiledataLogFunc;
        module->FiledataLogFunc = store_data_watched;
        start_storing = module->ThreadInit;
        module->ThreadInit = start_storing_watched;
    }
}

/* Writes a file that has no name, as Suricata's user. Returns the error. */
static int try_writing_in(const char* folder) {
    const int file = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (file < 0 && errno == EOPNOTSUPP) return access(folder, W_OK) == 0 ? 0 : errno;
    if (file < 0) return errno;
    const int error = write(file, "", 1) == 1 ? 0 : errno;
    close(file);
    return error;
}

static int find_folder_error(struct watched_folder* folder) {
    const int present_error = try_writing_in(folder->path);
    if (present_error != 0) note_failure(folder, present_error);
    const int error = __atomic_load_n(&folder->error, __ATOMIC_ACQUIRE);
    if (error == 0) return 0;
    if (steady_seconds() - __atomic_load_n(&folder->failed_at, __ATOMIC_RELAXED) <= FAILURE_SECONDS)
        return error;
    __atomic_store_n(&folder->error, 0, __ATOMIC_RELAXED);
    __atomic_add_fetch(&folder->recoveries, 1, __ATOMIC_SEQ_CST);
    return 0;
}

void describe_failing_folders(FILE* report) {
    for (size_t i = 0; i < ARRAY_SIZE(folders); ++i) {
        const int error = folders[i].path != NULL ? find_folder_error(&folders[i]) : 0;
        if (error != 0)
            fprintf(report, "cannot write its %s in %s: %s\n", folders[i].output, folders[i].path,
                    strerror(error));
    }
}
