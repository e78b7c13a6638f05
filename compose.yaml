# A trial: one Apache Kafka broker, the demo's pipeline on it, and `serve` for topics of your own.
# Nothing has a login, so every port is published on loopback only. docs/install.md has the addresses.
name: hopline

x-hopline: &hopline
  build: .
  environment:
    HOPLINE_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
  depends_on:
    kafka:
      condition: service_healthy

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,QUORUM://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,QUORUM:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: QUORUM
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      # Kafka's own topics want three brokers by default.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  demo:
    <<: *hopline
    command: [demo, --listen, "0.0.0.0:8642", --no-auth]
    ports: ["127.0.0.1:8642:8642"]
    # It deletes its topics and groups before it exits.
    stop_grace_period: 1m

  serve:
    <<: *hopline
    command: [serve, --listen, "0.0.0.0:8643", --no-auth, --correlate, key]
    ports: ["127.0.0.1:8643:8643"]
    volumes: ["journeys:/data"]

volumes:
  kafka:
  journeys:
