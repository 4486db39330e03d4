//! Implements [`Service`] for [`Server`]: finds each request's handler.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use eraspan_core::schema;
use eraspan_core::task::TaskControl;
use eraspan_edge::tasks::has_legacy_tasks;

use super::entry::Entry;
use super::run::{Run, classify};
use super::task_run::TaskRun;
use super::{Completing, Extract, Invocation, Server, Step, view};
use crate::types::Suggestions;
use crate::{
    BoxFuture, Caller, Change, ChangeSink, Description, Error, ErrorKind, Filter, Json, ListKind, Object,
    Outcome, PreparedTool, Reply, Request, Result, RpcError, Service, Watch, method,
};

impl Server {
    pub(super) fn entry(&self, kind: ListKind, name: &str) -> Result<Arc<Entry>> {
        self.0.registry.read().get(kind, name).ok_or_else(|| Error::unknown_item(kind, name))
    }

    fn offers(&self, capability: &str) -> bool {
        self.0.registry.read().offers.has(capability)
    }

    fn offers_tasks(&self) -> bool {
        self.0.registry.read().offers.tasks
    }

    /// With a `control`, the call of a tool may become a task.
    pub(super) async fn answer(
        &self,
        request: Request,
        caller: &Caller,
        control: Option<&Arc<TaskControl>>,
    ) -> Result<Outcome> {
        let arguments = || {
            let arguments = request.params().present("arguments").unwrap_or_else(|| Object::new().into());
            // Serde would fill a struct from an array, by position.
            Some(arguments)
                .filter(Json::is_object)
                .ok_or_else(|| RpcError::invalid_params("params.arguments must be an object"))
        };
        let (entry, arguments) = match (request.method(), ListKind::from_method(request.method())) {
            (method::CALL_TOOL, _) => {
                (self.entry(ListKind::Tools, &request.required_str("name")?)?, arguments()?)
            }
            (method::GET_PROMPT, _) if self.offers("prompts") => {
                let entry = self.entry(ListKind::Prompts, &request.required_str("name")?)?;
                let texts = arguments()?.to_object().unwrap_or_default();
                let texts: Vec<_> = texts.iter().collect();
                let typed = entry.typed(texts.iter().map(|(name, text)| (&**name, text.clone())));
                (entry, typed)
            }
            (method::READ_RESOURCE, _) if self.offers("resources") => {
                let uri = request.required_str("uri")?;
                self.0.registry.read().resolve(&uri).ok_or_else(|| Error::resource_not_found(&uri))?
            }
            (method::COMPLETE, _) if self.offers("completions") => {
                return Ok(self.reply(Box::pin(self.complete(&request, caller)).await?));
            }
            (_, Some(kind)) if self.offers(kind.capability()) => {
                return Ok(self.reply(self.page(kind, &request, caller)?));
            }
            (other, _) => return Err(RpcError::method_not_found(other).into()),
        };
        let run =
            Run { server: self, entry: &entry, arguments: &arguments, request: &request, caller, task: None };
        let Some((control, settings)) = control.zip(entry.item.task) else { return run.answer().await };
        let task = TaskRun::new(control, settings, self.info());
        let run = Run { caller: &task.caller(caller), task: Some(&task), ..run };
        let outcome = Box::pin(task.supervise(run.answer())).await?;
        if matches!(outcome, Outcome::InputRequired(_)) {
            control.suspend();
        }
        Ok(outcome)
    }

    pub(super) fn info(&self) -> Json {
        self.0.settings.read().info.clone()
    }

    pub(super) fn reply(&self, result: Object) -> Outcome {
        Outcome::Complete(Reply::new(result).by(self.info()))
    }

    fn page(&self, kind: ListKind, request: &Request, caller: &Caller) -> Result<Object> {
        let settings = self.0.settings.read();
        let cursor = request.params().present("cursor");
        let mut page =
            self.0.registry.read().page(kind, cursor, settings.page_size, has_legacy_tasks(caller))?;
        settings.list_cache.into_iter().for_each(|cache| cache.stamp(&mut page));
        Ok(page)
    }

    async fn complete(&self, request: &Request, caller: &Caller) -> Result<Object> {
        let (reference, argument) =
            (request.params().object("ref").unwrap_or_default(), request.params().object("argument"));
        let name = argument.as_ref().and_then(|argument| argument.str("name"));
        let entry = match (reference.str("type").as_deref(), reference.str("name"), reference.str("uri")) {
            (Some("ref/prompt"), Some(name), _) => self.entry(ListKind::Prompts, &name)?,
            (Some("ref/resource"), _, Some(uri)) => {
                let resolved = self.0.registry.read().resolve(&uri).map(|(entry, _)| entry);
                self.entry(ListKind::Templates, &uri).or_else(|error| resolved.ok_or(error))?
            }
            _ => return Err(Error::bad_reference()),
        };
        let name =
            name.ok_or_else(|| RpcError::invalid_params("params.argument must have a name and a value"))?;
        let invocation = Invocation::new(entry.owners(self), request, caller);
        let Some(completer) = entry.item.completers.get(&*name) else {
            let typed = Completing::extract(&invocation)?.value().to_lowercase();
            let field = schema::fields(&entry.item.arguments).find(|(field, ..)| *field == name);
            let choices =
                field.into_iter().flat_map(|(_, field, _)| schema::choices(field)).map(|(value, _)| value);
            return Ok(
                Suggestions::new(choices.filter(|value| value.to_lowercase().starts_with(&typed))).into()
            );
        };
        match completer
            .run(&Object::new().into(), invocation)
            .await
            .map_err(|error| classify(error, request, caller))?
        {
            Step::Complete(result) => Ok(result),
            Step::InputRequired(_) => {
                Err(Error::new(ErrorKind::Internal, "a completion cannot return InputRequired"))
            }
        }
    }
}

impl Service for Server {
    fn check(&self) -> Result<()> {
        let entries: Vec<Arc<Entry>> = self.0.registry.read().entries().cloned().collect();
        entries.iter().try_for_each(|entry| entry.check_state(self).and_then(|()| entry.check_view(self)))?;
        self.0.is_checked.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        let announced = || Object::new().with("listChanged", true);
        let capabilities = [
            ("tools", announced()),
            ("prompts", announced()),
            ("resources", announced().with("subscribe", true)),
            ("completions", Object::new()),
        ];
        let offered = capabilities
            .into_iter()
            .filter(|(name, _)| self.offers(name))
            .chain([("logging", Object::new())]);
        let offered: Vec<_> = offered.collect();
        let offers = self.0.registry.read().offers;
        let settings = self.0.settings.read();
        let mut description = settings.description.clone();
        description.edit(|all| all.set("serverInfo", &settings.info));
        if let Some(cache) = settings.list_cache {
            description.edit(|all| cache.stamp(all));
        }
        let mut description = offered
            .into_iter()
            .fold(description, |description, (name, settings)| description.with_capability(name, settings));
        if offers.views {
            let mut extensions = description.capability("extensions").unwrap_or_default();
            extensions.edit(view::EXTENSION, |_| ());
            description = description.with_capability("extensions", extensions);
        }
        if offers.tasks {
            description = self.0.tasks.advertise(description, caller);
        }
        Box::pin(async { Ok(description) })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        match self.offers_tasks() {
            true => Box::pin(self.answer_with_tasks(request, caller)),
            false => Box::pin(self.answer(request, caller, None)),
        }
    }

    fn tool<'a>(&'a self, name: &'a str, _: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        Box::pin(async { self.0.registry.read().get(ListKind::Tools, name)?.tool.clone() })
    }

    fn watch<'a>(
        &'a self,
        filter: Filter,
        sink: ChangeSink,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Watch>> {
        Box::pin(async move {
            let offered =
                ListKind::ALL.iter().filter(|kind| self.offers(kind.capability())).map(|kind| kind.change());
            let mut watch =
                self.0.hub.watch(offered.filter(|change| filter.contains(change)).collect(), sink.clone());
            if self.offers_tasks() {
                self.0.tasks.watch(&self.behind_tasks(caller), &filter, &sink, caller, &mut watch).await?;
            }
            for uri in filter.uris() {
                match self.subscribe(uri, sink.clone(), caller).await {
                    Ok(subscription) => {
                        watch.hold(subscription);
                        watch.honour(Change::Resource(uri.to_owned()));
                    }
                    Err(why) => watch.refuse(why),
                }
            }
            Ok(watch)
        })
    }
}
