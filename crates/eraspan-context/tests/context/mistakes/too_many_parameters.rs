// error: this handler has more than eight parameters
type S = eraspan::server::State<u8>;

async fn sum(_: S, _: S, _: S, _: S, _: S, _: S, _: S, _: S, _: S) {}

fn main() {
    _ = eraspan::server::Tool::new("sum", "Adds.", sum);
}
