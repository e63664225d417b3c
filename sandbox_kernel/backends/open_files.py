"""The supervisor needs many descriptors. Commands keep the limit that their owner had."""

import resource

GIVEN, _MOST = resource.getrlimit(resource.RLIMIT_NOFILE)


def raise_own_limit() -> None:
    # macOS has no hard limit, but refuses a soft one above its OPEN_MAX.
    resource.setrlimit(resource.RLIMIT_NOFILE, (10240 if _MOST == resource.RLIM_INFINITY else _MOST, _MOST))
