//! Reads a server's lists from the server, page by page.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan_core::{BoxFuture, Caller, ErrorKind, Listing, Outcome, Pages, PreparedTool, Result, time_slice};
use eraspan_proto::{ListKind, Object, Request};

use super::{State, UpstreamState};
use crate::channel::{Channel, Clock};
use crate::lists::is_missing;

/// How long a call waits for the list of tools, which it needs only for its headers.
const TOOLS_WAIT_LIMIT: Duration = Duration::from_secs(2);
/// Checking the items of a page of this size takes a few milliseconds.
const LONG_PAGE_BYTES: usize = 128 << 10;

async fn add_page(mut pages: Pages, kind: ListKind, page: Object) -> Result<Pages, String> {
    let is_long = page.get(kind.field()).is_some_and(|items| items.as_bytes().len() >= LONG_PAGE_BYTES);
    let add = move || pages.add(page).map(|()| pages);
    if is_long { time_slice::off_thread(add).await } else { add() }
}

impl UpstreamState {
    /// A list that is current. `request` is the client's own list request, if there is one.
    pub async fn list(
        self: &Arc<UpstreamState>,
        kind: ListKind,
        caller: Option<&Caller>,
        request: Option<&Request>,
    ) -> Result<Arc<Listing>> {
        if let Some(listed) = self.list_asleep(kind, caller) {
            return listed;
        }
        let connection = self.ready(caller).await?;
        let is_announced = || connection.announces(&kind.change());
        let read = async { self.read_pages(kind, caller, request).await };
        self.lists.get_or_read(kind, caller, is_announced, read).await.inspect_err(|error| {
            // A server need not have every list, and the supervisor reports a server that is down.
            if !is_missing(error) && matches!(self.state(), State::Ready(_)) {
                self.lists.report_failure(kind, error);
            }
        })
    }

    /// Boxed, because sending a call may need the list of tools.
    fn read_pages<'a>(
        self: &'a Arc<UpstreamState>,
        kind: ListKind,
        caller: Option<&'a Caller>,
        request: Option<&'a Request>,
    ) -> BoxFuture<'a, Result<Pages>> {
        Box::pin(async move {
            let broken = |why: &str| {
                self.peer
                    .error(ErrorKind::Protocol, format!("{} cannot be read to its end: {why}", kind.method()))
            };
            let mut pages = Pages::new(kind, request, self.peer.options.max_message_bytes);
            while let Some(mut request) = pages.next_request() {
                match self.send(&mut request, caller, Clock::start(self.peer.options.call_timeout)).await {
                    Ok(Outcome::Complete(page)) => {
                        pages =
                            add_page(pages, kind, page.into_parts().0).await.map_err(|why| broken(&why))?;
                    }
                    Ok(_) => return Err(broken("it answered with input_required, which a list must not do")),
                    // Passed on, the code would seem to be about the whole list: -32601 would say that there is none.
                    Err(error) if error.kind() == ErrorKind::Rpc && pages.page_number() > 1 => {
                        return Err(broken(&format!(
                            "it answered page {} with {error}",
                            pages.page_number()
                        )));
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(pages)
        })
    }

    /// A tool's definition. The last list serves however old it is, until a change is announced.
    pub async fn tool(
        self: &Arc<UpstreamState>,
        name: &str,
        caller: Option<&Caller>,
    ) -> Option<Arc<PreparedTool>> {
        if let Some(tool) = self.lists.unchanged(ListKind::Tools).and_then(|tools| tools.tool(name)) {
            return Some(tool);
        }
        Box::pin(async {
            if let Some(listed) = self.list_asleep(ListKind::Tools, caller) {
                return listed.ok()?.tool(name);
            }
            let _lease = self.leases.token();
            let connection = self.ready(caller).await.ok()?;
            connection.description.capability(ListKind::Tools.capability())?;
            // The call itself will meet whatever kept the list from being read.
            let listing = self.tools_in_time(&connection.channel, caller).await;
            listing.or_else(|| self.lists.last(ListKind::Tools))?.tool(name)
        })
        .await
    }

    /// The tools, if they come soon. An overdue reading goes on by itself, and no call waits for it.
    async fn tools_in_time(
        self: &Arc<UpstreamState>,
        channel: &Arc<Channel>,
        caller: Option<&Caller>,
    ) -> Option<Arc<Listing>> {
        if channel.tools_are_overdue.load(Relaxed) {
            return None;
        }
        let (upstream, caller) = (self.clone(), caller.cloned());
        let mut reading =
            Box::pin(async move { upstream.list(ListKind::Tools, caller.as_ref(), None).await });
        if let Ok(listed) = tokio::time::timeout(TOOLS_WAIT_LIMIT, &mut reading).await {
            return listed.ok();
        }
        if !channel.tools_are_overdue.swap(true, Relaxed) {
            self.peer.complain(format!(
                "it takes more than {TOOLS_WAIT_LIMIT:?} over tools/list, so calls go ahead without it"
            ));
            let overdue = channel.clone();
            channel.spawn(async move {
                _ = overdue.retired.run_until_cancelled(reading).await;
                overdue.tools_are_overdue.store(false, Relaxed);
            });
        }
        None
    }
}
