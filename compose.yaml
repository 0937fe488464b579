# Two stateless servers and a worker, on PostgreSQL, an S3 store and Milvus. See docs/cluster.md.
name: spred-reid

x-storage-keys: &storage-keys
  AWS_ACCESS_KEY_ID: spred
  AWS_SECRET_ACCESS_KEY: ${STORAGE_PASSWORD:?Put STORAGE_PASSWORD in .env, as letters and digits}

x-spred: &spred
  restart: unless-stopped
  stop_grace_period: 30s  # A server gives the requests in progress 25 seconds.
  environment:
    <<: *storage-keys
    AWS_ENDPOINT: http://seaweedfs:8333
    AWS_ALLOW_HTTP: "true"
    SPRED_DATABASE_URL: postgresql://spred:${STORAGE_PASSWORD}@postgres/spred
    SPRED_BLOB_URL: s3://spred
    SPRED_MILVUS_URL: http://milvus:19530
    SPRED_USE_WORKER: "true"
    SPRED_TIMEZONE: ${SPRED_TIMEZONE:-UTC}
  depends_on:
    postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}
    milvus: {condition: service_healthy}

services:
  server:
    <<: *spred
    build: {context: ., target: server}
    deploy: {replicas: 2}
    ports: ["127.0.0.1:8000-8001:8000"]

  worker:
    <<: *spred
    build: {context: ., target: full}
    command: [worker]
    init: true
    healthcheck: {disable: true}
    shm_size: 2g
    volumes: [worker:/data]  # pretrained weights, and the work that a killed update resumes from
    # gpus: all

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: spred
      POSTGRES_PASSWORD: ${STORAGE_PASSWORD}
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, spred], interval: 5s}
    volumes: [postgres:/var/lib/postgresql]

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -s3, -dir=/data, -ip=seaweedfs, -volume.max=0]
    environment: *storage-keys
    healthcheck: {test: [CMD, wget, -qO-, "http://seaweedfs:8333/healthz"], interval: 5s, retries: 24}
    volumes: [seaweedfs:/data]

  bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, -c, "echo s3.bucket.create -name spred | weed shell -master seaweedfs:9333"]
    depends_on:
      seaweedfs: {condition: service_healthy}

  milvus:
    image: milvusdb/milvus:v3.0.6  # the same line as pymilvus
    restart: unless-stopped
    command: [milvus, run, standalone]
    environment:
      DEPLOY_MODE: STANDALONE
      ETCD_USE_EMBED: "true"
      ETCD_DATA_DIR: /var/lib/milvus/etcd
      ETCD_CONFIG_PATH: /milvus/configs/embedEtcd.yaml
      COMMON_STORAGETYPE: local
    configs: [{source: etcd, target: /milvus/configs/embedEtcd.yaml}]
    healthcheck: {test: [CMD, curl, -f, "http://localhost:9091/healthz"], interval: 5s, retries: 36}
    volumes: [milvus:/var/lib/milvus]

configs:
  etcd:  # Without compaction, etcd keeps every revision until it is full and Milvus stops.
    content: |
      listen-client-urls: http://127.0.0.1:2379
      advertise-client-urls: http://127.0.0.1:2379
      quota-backend-bytes: 4294967296
      auto-compaction-mode: revision
      auto-compaction-retention: "1000"

volumes: {worker: {}, postgres: {}, seaweedfs: {}, milvus: {}}
