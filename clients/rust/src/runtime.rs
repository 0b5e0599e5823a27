//! The thread that drives sockets, timers and `ctxd ensure`, so that any executor can await a call.
//!
//! A host's own Tokio runtime is not used: it may lack I/O or timers, stand still while its thread
//! blocks, or end before the client does.

use std::sync::LazyLock;
use std::time::Duration;
use std::{future, thread};

use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;
use tokio::time::{self, Sleep, Timeout};

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("a poller can be made");
    let handle = runtime.handle().clone();
    let drive = move || runtime.block_on(future::pending::<()>());
    thread::Builder::new().name("ctxd-client".into()).spawn(drive).expect("a thread can be made");
    handle
});

/// What `work` spawns in turn, as a channel does, runs on the same thread.
pub(crate) fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    RUNTIME.spawn(work)
}

pub(crate) fn sleep(duration: Duration) -> Sleep {
    let _entered = RUNTIME.enter();
    time::sleep(duration)
}

pub(crate) fn timeout<F: Future>(limit: Duration, work: F) -> Timeout<F> {
    let _entered = RUNTIME.enter();
    time::timeout(limit, work)
}

pub(crate) fn block_on<F: Future>(work: F) -> F::Output {
    // Inside a Tokio task, a future that has used up its turn would wait for the blocked scheduler.
    pollster::block_on(unconstrained(work))
}
