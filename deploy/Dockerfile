# From the repository's root: docker build -f deploy/Dockerfile -t attestd .
FROM python:3.11-slim AS build
# For example: --build-arg EXTRAS='[postgres]'
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml README.md ./
COPY attestd attestd
COPY docs docs
COPY clients/python/attest clients/python/attest
RUN python -m venv /opt/attestd && /opt/attestd/bin/pip install --no-cache-dir ".${EXTRAS}"

FROM python:3.11-slim
RUN groupadd --gid 10001 attestd \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/attestd --no-create-home attestd \
    && install -d -o attestd -g attestd -m 0700 /var/lib/attestd \
    && install -d -o attestd -g attestd -m 0755 /run/attestd
COPY --from=build /opt/attestd /opt/attestd
ENV PATH=/opt/attestd/bin:$PATH \
    ATTEST_CACHE_DIR=/var/lib/attestd \
    ATTEST_SOCKET=/run/attestd/attestd.sock
USER 10001:10001
VOLUME ["/var/lib/attestd", "/run/attestd"]
HEALTHCHECK CMD ["attestd", "status"]
ENTRYPOINT ["attestd"]
CMD ["serve", "--group", "attestd"]
