"""An error's advice names a command that the user has."""

import pytest

from trtfit.board import commands
from trtfit.board.commands import doctor
from trtfit.core.errors import Refused


@pytest.mark.parametrize(
    "program, advice", [("trtfit", "`trtfit doctor`"), ("trtfit.pyz", "`python3 trtfit.pyz doctor`")]
)
def test_doctor_is_named_as_the_program_was_started(monkeypatch, capsys, program, advice):
    def refuse(args):
        raise Refused("no TensorRT. Run `trtfit doctor`.")

    monkeypatch.setattr(doctor, "main", refuse)
    assert commands.dispatch(program, [commands.Command("doctor", "", commands.__name__)], ["doctor"]) == 1
    assert capsys.readouterr().err == "error: no TensorRT. Run {}.\n".format(advice)
