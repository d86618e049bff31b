from viewsmith.core.progress import Progress


def test_progress_logs_the_remaining_time(caplog):
    progress = Progress(clock=iter([0, 5, 60, 61]).__next__)
    progress.set_remaining_work(100)
    with caplog.at_level("INFO"):
        for _ in range(3):
            progress.add_completed_work(10)
    assert caplog.messages == ["20% done, about 4 min left"]
