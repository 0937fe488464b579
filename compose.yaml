# Two stateless servers and a worker, on PostgreSQL, an S3 store and Milvus. See docs/cluster.md.
name: spred-reid

x-storage-keys: &storage-keys
  AWS_ACCESS_KEY_ID: spred
  AWS_SECRET_ACCESS_KEY: ${STORAGE_PASSWORD:?Put STORAGE_PASSWORD in .env, as letters and digits}

x-spred: &spred
  build: .
  restart: unless-stopped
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
    deploy: {replicas: 2}
    ports: ["127.0.0.1:8000-8001:8000"]

  worker:
    <<: *spred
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
    image: milvusdb/milvus:v2.6.4
    restart: unless-stopped
    command: [milvus, run, standalone]
    environment:
      DEPLOY_MODE: STANDALONE
      ETCD_USE_EMBED: "true"
      ETCD_DATA_DIR: /var/lib/milvus/etcd
      COMMON_STORAGETYPE: local
    healthcheck: {test: [CMD, curl, -f, "http://localhost:9091/healthz"], interval: 5s, retries: 36}
    volumes: [milvus:/var/lib/milvus]

volumes: {worker: {}, postgres: {}, seaweedfs: {}, milvus: {}}
