# Stands in for the official python image where there is no registry. Built by ../build-offline.
ARG BASE
FROM ${BASE}

COPY debs /debs
RUN DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
        /debs/*.deb \
    && rm -r /debs

ENV LANG=C.UTF-8
CMD ["python3"]
