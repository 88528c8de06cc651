import pytest

from flowguard.features.catalogue import Feature
from flowguard.incidents.reasons import amount


@pytest.mark.parametrize(("value", "text"), [(0.25, "0.25"), (0.5, "0.5"), (0.9, "1"), (1234, "1,200")])
def test_a_count_that_has_faded_is_rounded_but_not_to_nothing(value, text):
    assert amount(Feature("flows", "flows", "Flows", phrase="{value} flows"), value) == text
