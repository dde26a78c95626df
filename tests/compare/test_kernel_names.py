"""Whether a file still names a kernel, which tells a deleted one from one that is no longer found."""

import pytest

from perf_sarif.compare.kept import names_kernel
from perf_sarif.model.scan import Outcome
from scripted import kernel_of


@pytest.mark.parametrize(
    ("text", "is_named"),
    [
        ("scale(x)", True),
        ("void rescale(); void ops::scale\n(float* x)", True),
        ("def rescale(x): scale_rows(x)", False),
        ("scale = 2", False),
    ],
)
def test_only_the_whole_name_before_a_parenthesis_counts(text, is_named):
    assert names_kernel(text, kernel_of(Outcome("sm_80", "failed"), name="ops::scale")) is is_named
