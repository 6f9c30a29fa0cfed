"""A pytest fixture that gives each test an empty CrowdRec server, under a clock that the test moves.

Copy it into your own conftest.py. It needs httpx, and the `crowdrec` command on the PATH.
"""

import os
import re
import subprocess
from datetime import UTC, datetime, timedelta
from secrets import token_hex

import httpx
import pytest

START = datetime(2030, 1, 1, tzinfo=UTC)


class CrowdRec(httpx.Client):
    """An admin's client. It raises on any reply that is not a success."""

    def __init__(self, url, environment):
        super().__init__(
            base_url=url,
            headers={"Authorization": f"Bearer {environment['CROWDREC_API_KEY']}"},
            event_hooks={"response": [raise_with_detail]},
            timeout=60,
            trust_env=False,
        )
        self.now, self.environment = START, environment

    def advance(self, **duration):
        """Move the clock, as by `advance(days=3)`. With no duration, it only brings status up to date."""
        self.now += timedelta(**duration)
        self.put("/v1/clock", json={"now": self.now.isoformat()})

    def train(self):
        """Fit the models to all that was written, and serve them."""
        subprocess.run(["crowdrec", "train"], env=self.environment, check=True)
        self.advance()


def raise_with_detail(response):
    if response.is_error:
        raise httpx.HTTPStatusError(response.read().decode(), request=response.request, response=response)


@pytest.fixture
def crowdrec(tmp_path):
    # The developer's own settings are left out, so that no test reaches a real database.
    environment = {
        name: value for name, value in os.environ.items() if not name.upper().startswith("CROWDREC_")
    }
    environment |= {
        "CROWDREC_DATA_DIR": str(tmp_path / "crowdrec"),
        "CROWDREC_API_KEY": token_hex(16),
        "CROWDREC_CLOCK": START.isoformat(),
    }
    command = ["crowdrec", "serve", "--port", "0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            ready = next(filter(None, (re.search(r"ready at (\S+)", line) for line in server.stdout)), None)
            assert ready, "the server stopped: its standard error has the cause"
            with CrowdRec(ready[1], environment) as client:
                yield client
        finally:
            server.terminate()
