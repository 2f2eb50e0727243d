ARG BUILD_IMAGE=rust:1.100-bookworm
ARG RUN_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
COPY . /source
RUN cargo install --locked --path /source/cli --root /built

FROM ${RUN_IMAGE}
COPY --from=build /built/bin/rowcall /usr/local/bin/
COPY examples/compose/settle.toml /jobs/
USER 65534
ENTRYPOINT ["rowcall"]
