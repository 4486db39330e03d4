//! jemalloc, and how it trades memory for speed.

use tikv_jemalloc_ctl::{Access, AsName};

/// It hands out the block that was freed last, which is still in the cache, and keeps the pages of large messages.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// One thread does nearly all the work, so the others get neither an arena nor a cache of their own. That thread's
/// cache holds enough blocks of each size for the calls that are under way together.
// SAFETY: jemalloc declares this symbol as a pointer to a C string, which a program may define.
#[expect(unsafe_code, reason = "jemalloc reads its options before `main`, from a symbol of this name")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &[u8; 51] = b"narenas:1,tcache:false,tcache_nslots_small_min:128\0";

/// Gives memory back as soon as it is freed. A host runs dozens of wrapped servers, which are nearly always idle.
pub fn save_memory() {
    _ = b"arena.0.dirty_decay_ms\0".name().write(0_usize);
}

/// Lets the calling thread keep freed blocks for its next allocations.
pub fn save_time() {
    _ = b"thread.tcache.enabled\0".name().write(true);
}
