from abstract_play.runs.folder import RunFolder


def test_a_log_that_has_lost_lines_is_named_and_keeps_its_whole_ones(tmp_path, capsys):
    folder = RunFolder(tmp_path)
    for number in range(3):
        folder.append("episodes.jsonl", {"n": number})
    sizes = folder.log_sizes()
    (tmp_path / "episodes.jsonl").write_text('{"n": 0}\n{"n')
    folder.rewind_logs(sizes)
    folder.append("episodes.jsonl", {"n": 3})
    assert folder.records("episodes.jsonl") == [{"n": 0}, {"n": 3}]
    assert "episodes.jsonl has lost lines" in capsys.readouterr().err
