"""Tests against real Kafka, Valkey and Prometheus."""
