# From the repository's root:  docker build -f docker/Dockerfile -t offerkit:0.1.0 .
# BASE is any image with Python 3.11 to 3.13 and its venv module.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
COPY setup.cfg pyproject.toml requirements-dev.txt README.md LICENSE /src/
COPY config /src/config
COPY framework /src/framework
COPY backends /src/backends
RUN python3 -m venv /opt/offerkit \
    && /opt/offerkit/bin/pip install --no-cache-dir --constraint /src/requirements-dev.txt \
        /src/backends/http-parser "/src[dra,mesos,postgres]" \
    && /opt/offerkit/bin/pip uninstall --yes pip

FROM ${BASE}
RUN useradd --uid 10001 --user-group --home-dir /var/lib/offerkit --create-home offerkit
COPY --from=build /opt/offerkit /opt/offerkit
COPY config/cluster.yaml config/workload.yaml /usr/share/offerkit/
ENV PATH=/opt/offerkit/bin:/usr/local/bin:/usr/bin:/bin XDG_STATE_HOME=/var/lib
USER 10001:10001
WORKDIR /var/lib/offerkit
EXPOSE 9080
ENTRYPOINT ["offerkit"]
CMD ["--help"]
