"""A pytest plugin that shows each failure at once, since an emulated run is long and may be cut short."""


def pytest_runtest_logreport(report):
    if report.failed:
        print(f"\n--- {report.nodeid}\n{report.longreprtext}\n", flush=True)
