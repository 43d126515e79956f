"""The cache's entries hold all that a lookup needs."""

from dataclasses import fields

from fatwood.build.lookup import StoredRequirements
from fatwood.toolchain.model import Requirements


def test_a_librarys_entry_has_every_requirement_that_the_job_does_not_give():
    from_the_job = {"target", "cuda_home"}
    assert StoredRequirements.__annotations__.keys() == {field.name for field in fields(Requirements)} - from_the_job
