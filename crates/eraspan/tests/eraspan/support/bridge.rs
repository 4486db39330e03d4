use eraspan::edge::EdgeOptions;

use super::*;

/// An upstream that any number of clients can join, each through an edge of its own.
pub struct Bridge(pub Upstream);

impl Bridge {
    pub fn new(server: &Server) -> Bridge {
        Bridge::with(server, |_| ())
    }

    pub fn with(server: &Server, configure: impl FnOnce(&mut UpstreamOptions)) -> Bridge {
        let mut options = server.options();
        configure(&mut options);
        Bridge::to(options)
    }

    pub fn to(options: UpstreamOptions) -> Bridge {
        Bridge(Upstream::start("mock", options))
    }

    /// A client that has sent nothing yet.
    pub fn stranger(&self, era: Era) -> Client {
        Client::connect(&self.0, era, EdgeOptions::default())
    }

    pub async fn client(&self, era: Era) -> Client {
        self.client_declaring(era, every_question()).await
    }

    pub async fn client_declaring(&self, era: Era, capabilities: Value) -> Client {
        let mut client = self.stranger(era);
        client.capabilities = capabilities;
        match era {
            Legacy => client.initialize(LEGACY).await.result(),
            Modern => client.request(DISCOVER, json!({})).await.result(),
        };
        client
    }

    pub async fn client_of(&self, revision: &str) -> Client {
        let client = self.stranger(Legacy);
        assert_eq!(client.initialize(revision).await.result()["protocolVersion"], revision);
        client
    }
}

pub async fn pair(client: Era, server: Era) -> (Client, Server) {
    // Shown only on failure, where it tells which turn of a loop failed.
    println!("{client:?} client, {server:?} server");
    let server = Server::new(server);
    (Bridge::new(&server).client(client).await, server)
}
