import os
import tempfile

import pytest

from tests.support.provider import ScriptedProvider

pytest.register_assert_rewrite("tests.adapters.refunds")

# Frameworks read these as they are imported. None of them may call home.
os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_TRACKING="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TESTING="true",
    CREWAI_TRACING_ENABLED="false",
    CREWAI_STORAGE_DIR=os.path.join(tempfile.gettempdir(), "attestd-tests-crewai"),
    ANONYMIZED_TELEMETRY="false",
    LANGSMITH_TRACING="false",
    AWS_EC2_METADATA_DISABLED="true",
    LANGCHAIN_TRACING_V2="false",
    LITELLM_LOCAL_MODEL_COST_MAP="true",
    OPENAI_AGENTS_DISABLE_TRACING="true",
    FASTMCP_CHECK_FOR_UPDATES="off",
    NO_PROXY="127.0.0.1,localhost",
)


@pytest.fixture
def server():
    with ScriptedProvider() as provider:
        yield provider


@pytest.fixture
def openai_options(server):
    return {"base_url": f"{server.url}/v1", "api_key": "scripted"}
