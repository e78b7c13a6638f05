# The image holds the one program. docs/install.md says how to run it.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path crates/hopline --root /out

FROM debian:bookworm-slim
# The certificates are for TLS to brokers, registries and webhooks that have no trust store of their own.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -r /var/lib/apt/lists \
    && useradd --uid 10001 --user-group --home-dir /data hopline \
    && install -d -o hopline -g hopline /data
COPY --from=build /out/bin/hopline /usr/local/bin/
COPY LICENSE NOTICE /usr/share/doc/hopline/
USER 10001:10001
# `serve` keeps its store under the working directory.
WORKDIR /data
EXPOSE 8642
ENTRYPOINT ["hopline"]
CMD ["--help"]
