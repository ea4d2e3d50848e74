from hypothesis import settings

# Read at import, as `@given` reads it, and after the files that import PyTorch's OpInfo.
AT_IMPORT = settings.get_current_profile_name()


def test_property_tests_keep_the_seeded_profile(request):
    expected = "full" if request.config.getoption("--full") else "quick"
    assert AT_IMPORT == settings.get_current_profile_name() == expected
    assert settings().derandomize
