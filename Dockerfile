# docker build --build-arg VERSION=v1.0.0 -t silt:v1.0.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS="$TARGETOS" GOARCH="$TARGETARCH" \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/silt ./cmd/silt \
    && mkdir -p /out/root/work \
    && mkdir -m 1777 /out/root/tmp

# The binary is static and has its own time zones, so it needs only the roots of TLS and a place to spill.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /out/root/ /
COPY --from=build /out/silt /usr/local/bin/silt
USER 65532:65532
WORKDIR /work
ENTRYPOINT ["/usr/local/bin/silt"]
CMD ["--help"]
