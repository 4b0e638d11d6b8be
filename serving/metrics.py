"""Prometheus metrics. Those of Predict have TensorFlow Serving's names and labels."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

REGISTRY = CollectorRegistry()
# A gauge, since the name of a counter would get a suffix.
PREDICTS = Gauge(
    ":tensorflow:serving:request_count",
    "Predict calls",
    ["model_name", "status"],
    registry=REGISTRY,
)
PREDICT_MICROSECONDS = Histogram(
    ":tensorflow:serving:request_latency",
    "Microseconds in Predict",
    ["model_name", "API", "entrypoint"],
    buckets=[10 * 1.8**step for step in range(26)],
    registry=REGISTRY,
)
HTTP_SECONDS = Histogram(
    "dinflow_http_seconds",
    "Seconds to answer",
    ["route", "status"],
    buckets=[0.001 * 1.5**step for step in range(22)],
    registry=REGISTRY,
)
RANKINGS = Counter(
    "dinflow_rankings", "By where the history came from", ["version", "history"], registry=REGISTRY
)
