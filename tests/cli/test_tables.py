from tracebell.cli.tables import print_table


def test_a_narrow_terminal_keeps_a_trace_id_whole(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "60")
    print_table(["Trace", "Name", "Evidence"], [["a" * 32, "b" * 50, "c" * 50]])
    shown = capsys.readouterr().out
    assert "a" * 32 in shown
    assert "b" * 50 not in shown
