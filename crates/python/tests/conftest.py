import pytest

import narrowcast as nc


@pytest.fixture(autouse=True)
def restore_settings():
    backend, checked, threads = nc.backend(), nc.is_checked(), nc.num_threads()
    yield
    nc.set_backend(backend)
    nc.set_checked(checked)
    nc.set_num_threads(threads)


@pytest.fixture(params=nc.backends())
def each_backend(request):
    nc.set_backend(request.param)
