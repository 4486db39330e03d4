//! Waiting, failing and caching, with a model that only tells weather from everything else.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::test_tools::{index, keys, office};

const LONG: Duration = Duration::from_secs(600);

/// It counts the texts that it embeds.
#[derive(Default)]
struct WeatherModel(AtomicUsize);

impl Encoder for WeatherModel {
    fn fingerprint(&self) -> &str {
        "weather"
    }

    fn embed(&self, text: &str) -> Result<Vector, String> {
        self.0.fetch_add(1, Relaxed);
        Ok(if text.contains("forecast") || text.contains("umbrella") { [1.0, 0.0] } else { [0.0, 1.0] }
            .into())
    }
}

#[tokio::test]
async fn a_search_waits_only_so_long_and_a_later_one_has_the_model() {
    let (release, released) = std::sync::mpsc::sync_channel(1);
    let released = Mutex::new(released);
    let load: Load = Box::new(move |report| {
        report(Progress::Downloading { done: 2_000_000, total: 9_000_000 });
        released.lock().recv().unwrap();
        Ok(Arc::new(WeatherModel::default()))
    });
    let (model, index) = (Model::with_loader("m".into(), load, None), Arc::new(index(&office())));
    model.shared.state.subscribe().wait_for(|state| state.progress != Progress::Loading).await.unwrap();

    let reports = Mutex::new(Vec::new());
    let late =
        model.similarities(&index, "umbrella", Duration::from_millis(1), |it| reports.lock().push(it)).await;
    assert_eq!(late.unwrap_err(), "eraspan is still downloading the model (2 of 9 MB)");
    assert_eq!(reports.lock().len(), 1);

    release.send(()).unwrap();
    let similarities = model.similarities(&index, "umbrella", LONG, drop).await.unwrap();
    assert_eq!(keys(&index.search("umbrella", Some(&similarities), None, 9)), ["forecast"]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_failed_holds_up_no_search_and_is_tried_again_later() {
    let tries = AtomicUsize::new(0);
    let load: Load = Box::new(move |_| match tries.fetch_add(1, Relaxed) {
        0 => Err("no /private/path".into()),
        _ => Ok(Arc::new(WeatherModel::default())),
    });
    let (model, index) = (Model::with_loader("m".into(), load, None), Arc::new(index(&office())));
    let began = Instant::now();
    let why = model.similarities(&index, "umbrella", LONG, drop).await.unwrap_err();
    assert!(why.contains("cannot be used") && !why.contains("private") && began.elapsed().is_zero(), "{why}");
    tokio::time::sleep(LONG).await;
    assert!(model.similarities(&index, "umbrella", LONG, drop).await.is_ok());
}

#[tokio::test]
async fn a_later_run_embeds_only_the_query() {
    let (folder, tools) = (tempfile::tempdir().unwrap(), index(&office()).tools().len());
    for expected in [tools + 1, 1] {
        let encoder = Arc::new(WeatherModel::default());
        let loaded = encoder.clone();
        let model =
            Model::with_loader("m".into(), Box::new(move |_| Ok(loaded.clone())), Some(folder.path().into()));
        model.similarities(&Arc::new(index(&office())), "umbrella", LONG, drop).await.unwrap();
        assert_eq!(encoder.0.load(Relaxed), expected);
    }
}
