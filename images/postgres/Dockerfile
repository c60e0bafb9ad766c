# Stands in for the official postgres image where there is no registry. Built by ../build-offline.
ARG BASE
FROM ${BASE}

COPY debs /debs
# The package would make a cluster of its own, but the entrypoint makes the one that is used.
RUN mkdir -p /etc/postgresql-common \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold /debs/*.deb \
    && rm -r /debs \
    && localedef -i en_US -f UTF-8 en_US.UTF-8 \
    && ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin/ \
    && sed -i "s/^#listen_addresses.*/listen_addresses = '*'/" /usr/share/postgresql/*/postgresql.conf.sample \
    && mkdir /docker-entrypoint-initdb.d

COPY docker-entrypoint.sh /usr/local/bin/
ENV LANG=en_US.utf8 PGDATA=/var/lib/postgresql/data
EXPOSE 5432
# SIGTERM would wait for every client to leave.
STOPSIGNAL SIGINT
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["postgres"]
