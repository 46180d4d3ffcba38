"""Image retrieval: feature extraction, verification and ranking. Never imports Django or Celery."""

import os

# Both libraries report usage to their publishers by default, and read these variables at import time.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
