// Tells ThreadSanitizer what it cannot work out itself. In other builds these do nothing.
#pragma once

#ifdef IDSLB_THREAD_SANITIZED
#include <sanitizer/tsan_interface.h>
#endif

namespace idslb {

// For an order that a library keeps, where the sanitizer does not look: all that a thread did before
// note_release() comes before all that another does after note_acquire() on the same object.
inline void note_release([[maybe_unused]] void* object) {
#ifdef IDSLB_THREAD_SANITIZED
    __tsan_release(object);
#endif
}

inline void note_acquire([[maybe_unused]] void* object) {
#ifdef IDSLB_THREAD_SANITIZED
    __tsan_acquire(object);
#endif
}

}  // namespace idslb
