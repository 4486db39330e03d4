FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist --package eraspan-cli --features semantic

# It has a shell, which each child's watchdog needs. Add Node or Python for the servers that run on them.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 eraspan
COPY --from=build /source/target/dist/eraspan /usr/local/bin/eraspan
USER 10001
WORKDIR /home/eraspan
EXPOSE 8931
# tini reaps the processes that a server leaves behind.
ENTRYPOINT ["tini", "--", "eraspan"]
CMD ["serve", "--listen", "0.0.0.0:8931", "--config", "/etc/eraspan/mcp.json"]
