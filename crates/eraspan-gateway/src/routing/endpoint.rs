//! A stable service in front of one that a reload can replace. Subscriptions move to the replacement, and
//! tasks stay.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use eraspan::{
    BoxFuture, Caller, Change, ChangeSink, Description, Filter, LogLevel, Notification, Outcome,
    PreparedTool, Request, Result, Service, Watch,
};
use eraspan_core::wait::Backoff;
use parking_lot::{Mutex, RwLock};
use tokio_util::task::AbortOnDropHandle;

use crate::tasks::Tasks;
use crate::telemetry::Activity;

pub(crate) struct Endpoint {
    service: RwLock<Arc<dyn Service>>,
    subscribers: Arc<Mutex<Subscribers>>,
    tasks: Tasks,
    activity: Activity,
}

#[derive(Default)]
struct Subscribers {
    last_id: u64,
    /// How often the service was replaced. The same one may come back with other servers behind it.
    generation: u64,
    by_id: HashMap<u64, Box<Subscriber>>,
}

struct Subscriber {
    wanted: Filter,
    /// What the client was promised.
    honoured: Filter,
    sink: ChangeSink,
    caller: Caller,
    watch: Watch,
    moving: Option<AbortOnDropHandle<()>>,
}

impl Endpoint {
    pub fn new(service: Arc<dyn Service>, tasks: Tasks, activity: &Activity) -> Arc<Endpoint> {
        Arc::new(Endpoint {
            service: RwLock::new(service),
            subscribers: Arc::default(),
            tasks,
            activity: activity.clone(),
        })
    }

    fn service(&self) -> Arc<dyn Service> {
        self.service.read().clone()
    }

    /// Requests in flight end where they began. Subscribers hear that all which they follow may have changed.
    pub fn replace(&self, service: Arc<dyn Service>) {
        let _previous = std::mem::replace(&mut *self.service.write(), service);
        let mut subscribers = self.subscribers.lock();
        subscribers.generation += 1;
        for (id, subscriber) in &mut subscribers.by_id {
            self.start_moving(*id, subscriber);
        }
    }

    /// Tells those who follow a list that it may have changed.
    pub fn announce_lists(&self) {
        let follows = |subscriber: &Subscriber| (subscriber.honoured.only_lists(), subscriber.sink.clone());
        let followers: Vec<_> = self.subscribers.lock().by_id.values().map(|it| follows(it)).collect();
        for (lists, sink) in followers {
            lists.iter().for_each(|change| sink(&change.clone().into()));
        }
    }

    fn start_moving(&self, id: u64, subscriber: &mut Subscriber) {
        let (service, subscribers) = (self.service(), Arc::downgrade(&self.subscribers));
        let Subscriber { wanted, honoured, sink, caller, .. } = &*subscriber;
        // A legacy client hears of every list, whatever the first server promised.
        let wanted: Filter = wanted.only_lists().iter().chain(honoured.iter()).cloned().collect();
        let (mut unannounced, sink, caller) = (honoured.clone(), sink.clone(), caller.clone());
        let moving = async move {
            let mut backoff = Backoff::default();
            loop {
                if let Ok(watch) = service.watch(wanted.clone(), sink.clone(), &caller).await {
                    let (moved, missing): (Vec<_>, Vec<_>) = unannounced
                        .iter()
                        .cloned()
                        .partition(|change| change.uri().is_none() || watch.honoured().contains(change));
                    let Some(subscribers) = subscribers.upgrade() else { return };
                    // The old watch goes only now, so a server that both have in common stays subscribed to.
                    let old = subscribers
                        .lock()
                        .by_id
                        .get_mut(&id)
                        .map(|subscriber| std::mem::replace(&mut subscriber.watch, watch));
                    drop(old);
                    moved.into_iter().for_each(|change| sink(&change.into()));
                    unannounced = missing.into_iter().collect();
                    if unannounced.is_empty() {
                        return;
                    }
                }
                tokio::time::sleep(backoff.next()).await;
            }
        };
        subscriber.moving = Some(AbortOnDropHandle::new(tokio::spawn(moving)));
    }

    async fn subscribe_with_tasks(&self, wanted: Filter, sink: ChangeSink, caller: &Caller) -> Result<Watch> {
        if wanted.tasks().next().is_none() {
            return self.subscribe(wanted, sink, caller).await;
        }
        let others = wanted.iter().filter(|change| !matches!(change, Change::Task(_))).cloned().collect();
        let mut watch = self.subscribe(others, sink.clone(), caller).await?;
        self.tasks.watch(&self.service(), &wanted, &sink, caller, &mut watch).await?;
        Ok(watch)
    }

    async fn subscribe(&self, wanted: Filter, sink: ChangeSink, caller: &Caller) -> Result<Watch> {
        let generation = self.subscribers.lock().generation;
        let watch = self.service().watch(wanted.clone(), sink.clone(), caller).await?;
        let mut outer = watch.promises();
        let mut subscriber = Subscriber {
            wanted,
            honoured: watch.honoured().clone(),
            sink,
            caller: caller.clone(),
            watch,
            moving: None,
        };
        let mut subscribers = self.subscribers.lock();
        subscribers.last_id += 1;
        let id = subscribers.last_id;
        if subscribers.generation != generation {
            self.start_moving(id, &mut subscriber);
        }
        subscribers.by_id.insert(id, Box::new(subscriber));
        outer.hold(Registration { subscribers: Arc::downgrade(&self.subscribers), id });
        Ok(outer)
    }
}

struct Registration {
    subscribers: Weak<Mutex<Subscribers>>,
    id: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        drop(self.subscribers.upgrade().and_then(|subscribers| subscribers.lock().by_id.remove(&self.id)));
    }
}

impl Service for Endpoint {
    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        self.activity.note_client(caller);
        Box::pin(async { Ok(self.tasks.advertise(self.service().describe(caller).await?, caller)) })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        // A call is noted where it is measured.
        if request.method().ends_with("/list") {
            self.activity.note_client(caller);
        }
        if Tasks::concern(&request, caller) {
            return Box::pin(self.tasks.call(self.service(), request, caller));
        }
        Box::pin(async { self.service().call(request, caller).await })
    }

    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        Box::pin(async { self.service().tool(name, caller).await })
    }

    fn watch<'a>(
        &'a self,
        filter: Filter,
        sink: ChangeSink,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Watch>> {
        Box::pin(self.subscribe_with_tasks(filter, sink, caller))
    }

    fn notify<'a>(&'a self, notification: Notification, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async { self.service().notify(notification, caller).await })
    }

    fn set_log_level<'a>(&'a self, level: LogLevel, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async move { self.service().set_log_level(level, caller).await })
    }
}
