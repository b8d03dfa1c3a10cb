"""The fence on whichever engine DOCKER_HOST names."""

from tests.riverbed.fence_checks import FenceChecks


class TestDocker(FenceChecks):
    BACKEND = "docker"
