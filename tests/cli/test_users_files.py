import os
import shutil
import signal
import socket
import stat
from pathlib import Path

import pytest

from speech_data import GERMAN, SAMPLE
from transcribe.files import replacing

FIRST = "This is a.flac on channel None.\n"
WHOLE = FIRST + "The end.\n"

pytestmark = pytest.mark.usefixtures("parrot")


def contents(folder="."):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def write(name, data):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def press_ctrl_c():
    raise KeyboardInterrupt


@pytest.fixture
def refused(main, parrot):
    def refused(*arguments):
        before, parrot.loaded = contents(), None
        done = main(*arguments)
        assert (done.status, done.err.count("error:"), parrot.loaded, contents()) == (1, 1, None, before)
        return done.err

    return refused


@pytest.fixture
def interrupted(main, parrot):
    def interrupted(*arguments):
        usual, parrot.midway = parrot.midway, press_ctrl_c
        assert main(*arguments).status == 130
        parrot.midway = usual

    return interrupted


@pytest.mark.parametrize("flags", [[], ["-f", "txt"], ["c.flac"]])
def test_a_glob_after_the_output_flag_costs_no_recording(refused, flags):
    shutil.copy(SAMPLE, "b.flac")
    shutil.copy(SAMPLE, "c.flac")
    assert "a.flac" in refused("-o", "a.flac", "b.flac", *flags)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o a.pdf", "unknown format 'pdf'"),
        ("-o a.str", "unknown format 'str'"),
        ("-o a.PDF -f txt", "unknown format 'pdf'"),
        ("-o a.srt.gz -f srt", "unknown format 'gz'"),
        ("-o a.vtt -f srt", "-f asks for srt"),
        ("-o a.pdf -f txt,srt", "cannot share a.pdf"),
    ],
)
def test_an_extension_that_cannot_be_honoured(refused, arguments, cause):
    assert cause in refused("a.flac", *arguments.split())


@pytest.mark.parametrize("arguments", ["-o a", "-o a.TXT", "-o a.log -f txt", "-o a.jsonl -f json", "-o a.txt -f srt"])
def test_names_that_promise_nothing_else_are_written_and_written_again(main, arguments):
    assert [main("a.flac", *arguments.split()).status for _ in range(2)] == [0, 0]
    assert "This is a.flac" in Path(arguments.split()[1]).read_text()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("memo", SAMPLE.read_bytes()),
        ("b.txt", SAMPLE.read_bytes()),
        ("notes.txt", "Shopping\n\nmilk\n"),
        ("notes.txt", "Shopping\r\n\r\nmilk\r\n".encode("utf-16")),
        ("Makefile", "all:\n\tcc a.c\n"),
        ("package.json", '{"name": "mine", "text": "x"}'),
        ("list.json", "[1, 2]"),
        ("prices.tsv", "item\tprice\nmilk\t1\n"),
        ("a.srt", "not subtitles\n"),
    ],
    ids=lambda value: value if len(value) < 16 else "",
)
def test_a_file_that_is_not_a_transcript_is_kept(refused, name, data):
    write(name, data)
    assert f"{name} exists, and does not look like a transcript" in refused("a.flac", "-o", name)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_recording_is_kept_behind_a_link_in_the_output_folder(refused, link):
    Path("out").mkdir()
    link(Path(shutil.copy(GERMAN, "other.opus")).absolute(), "out/a.txt")
    assert "does not look like a transcript" in refused("a.flac", "-o", "out")


def test_an_output_that_cannot_be_a_file_is_refused_at_the_start(refused):
    Path("out/a.txt").mkdir(parents=True)
    Path("loop.txt").symlink_to("loop.txt")
    Path("astray.txt").symlink_to("absent/a.txt")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket.txt")
        for output in ("out", "loop.txt", "astray.txt", "socket.txt", "/dev/fd/999"):
            assert output in refused("a.flac", "-o", output)


def test_two_outputs_that_are_one_file(refused):
    Path("out").mkdir()
    Path("out/a.srt").symlink_to("a.txt")
    assert "are the same file" in refused("a.flac", "-o", "out", "-f", "txt,srt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_transcript_is_replaced_however_an_editor_saved_it(main, encoding):
    assert main("a.flac", "-o", "out", "-f", "all").status == 0
    first = contents("out")
    for name, data in first.items():
        corrected = data.decode().replace("This", "This" if name == "a.json" else "Thé").replace("\n", "\r\n")
        write(f"out/{name}", corrected.encode(encoding))
    assert main("a.flac", "-o", "out", "-f", "all").status == 0
    assert contents("out") == first


def test_a_file_that_appears_during_the_work_is_kept_and_so_is_the_result(main, parrot):
    parrot.midway = lambda: shutil.copy(SAMPLE, "a.txt")
    done = main("a.flac", "-o", "a.txt")
    assert (done.status, "the result is in a.partial.txt" in done.err) == (1, True)
    assert (Path("a.txt").read_bytes(), Path("a.partial.txt").read_text()) == (SAMPLE.read_bytes(), WHOLE)


@pytest.mark.parametrize("output", ["/dev/stdout", "/dev/fd/1", "/dev/fd/{}", "link.txt", "log"])
@pytest.mark.parametrize("flags", [[], ["--skip-existing"]])
def test_a_file_that_the_shell_has_opened_is_appended_to(main, output, flags):
    with write("log", "earlier\n").open("ab", buffering=0) as log:
        Path("link.txt").symlink_to(f"/dev/fd/{log.fileno()}")
        stdout = os.dup(1)
        if output in ("/dev/stdout", "/dev/fd/1", "log"):
            os.dup2(log.fileno(), 1)
        try:
            status = main("a.flac", "-o", output.format(log.fileno()), *flags).status
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
        log.write(b"later\n")
    assert (status, Path("log").read_text()) == (0, f"earlier\n{WHOLE}later\n")


def test_stdout_is_not_appended_to_the_recording(main, cli):
    done = cli("a.flac", "-m", "tiny", preexec_fn=lambda: os.dup2(os.open("a.flac", os.O_WRONLY | os.O_APPEND), 1))
    assert "stdout is an input" in done.stderr
    assert Path("a.flac").read_bytes() == SAMPLE.read_bytes()


def test_another_recordings_transcript_is_not_taken_for_a_partial_one(main, interrupted):
    shutil.copy(SAMPLE, "a.partial.flac")
    main("a.partial.flac", "-o", "out/")
    other = contents("out")
    interrupted("a.flac", "-o", "out/")
    assert contents("out") == other | {"a.partial.2.txt": FIRST.encode()}
    main("a.flac", "-o", "out/")
    assert contents("out") == other | {"a.txt": WHOLE.encode()}


def test_a_partial_result_goes_when_the_recording_is_finished(main, interrupted):
    interrupted("a.flac", "-o", "out/")
    interrupted("a.flac", "-o", "out/")
    assert contents("out") == {"a.partial.txt": FIRST.encode()}
    main("a.flac", "-o", "out/", "--skip-existing")
    assert contents("out") == {"a.txt": WHOLE.encode()}


def test_a_partial_result_that_was_corrected_stays(main, interrupted):
    interrupted("a.flac", "-o", "out/")
    write("out/a.partial.txt", "Corrected.\n")
    main("a.flac", "-o", "out/")
    assert contents("out") == {"a.partial.txt": b"Corrected.\n", "a.txt": WHOLE.encode()}


def test_a_partial_result_does_not_count_as_another_recordings_transcript(interrupted, refused):
    shutil.copy(SAMPLE, "a.partial.flac")
    interrupted("a.flac", "-o", "out/")
    assert "is the unfinished result of" in refused("a.partial.flac", "-o", "out/", "--skip-existing")


@pytest.mark.parametrize("wanted", [0o600, 0o640, 0o666], ids=oct)
def test_an_output_keeps_its_mode_and_lends_it_to_its_partial_result(main, interrupted, wanted):
    write("real.txt", "Earlier.\n").chmod(wanted)
    os.utime("real.txt", (0, 0))
    Path("a.txt").symlink_to("real.txt")
    interrupted("a.flac", "-o", "a.txt")
    assert mode("a.partial.txt") == wanted
    main("a.flac", "-o", "a.txt")
    assert (mode("real.txt"), Path("real.txt").read_text(), Path("a.txt").is_symlink()) == (wanted, WHOLE, True)
    assert os.stat("real.txt").st_mtime > 0


def test_a_private_partial_result_gives_a_private_transcript(main, interrupted):
    interrupted("a.flac", "-o", "a.txt")
    Path("a.partial.txt").chmod(0o600)
    main("a.flac", "-o", "a.txt")
    assert mode("a.txt") == 0o600


def test_a_private_file_is_private_while_it_is_written(tmp_path):
    (target := write(tmp_path / "a.txt", "old")).chmod(0o600)
    with replacing(target) as draft:
        draft.write_text("new")
        assert mode(draft) == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_an_output_keeps_its_owner(main):
    os.chown(write("a.txt", "Earlier.\n"), 1234, 5678)
    main("a.flac", "-o", "a.txt")
    assert (os.stat("a.txt").st_uid, os.stat("a.txt").st_gid, Path("a.txt").read_text()) == (1234, 5678, WHOLE)


def test_the_second_channel_is_transcribed_beside_the_first(main, parrot):
    for channel in (0, 1, 0, 1):
        assert main("a.flac", "-o", "out/", "--channel", channel, "--skip-existing").status == 0
    assert len(parrot.heard) == 2
    assert contents("out") == {
        "a.txt": WHOLE.replace("None", "0").encode(),
        "a.channel-1.txt": WHOLE.replace("None", "1").encode(),
    }


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--track 1", "track-1"),
        ("--start 1:00 --end 90.5", "start-60.end-90.5"),
        ("--task translate", "task-translate"),
    ],
)
def test_other_parts_of_a_recording_get_names_of_their_own(main, flags, name):
    main("a.flac", "-o", "out/")
    main("a.flac", "-o", "out/", "--skip-existing", *flags.split())
    assert set(contents("out")) == {"a.txt", f"a.{name}.txt"}


@pytest.mark.parametrize(
    ("output", "flags"),
    [
        ("a.txt", "--channel 1"),
        ("out/", "--model base"),
        ("out/", "--language de"),
        ("out/", "--initial-prompt Trains."),
        ("out/", "--beam-size 2"),
        ("out/", "--no-vad"),
        ("out/", "--weights int4"),
        ("a.json", "--word-timestamps"),
        ("a.srt", "--max-line-width 20"),
    ],
)
def test_an_output_made_with_other_options_is_not_called_finished(main, refused, output, flags):
    main("a.flac", "-o", output)
    message = refused("a.flac", "-o", output, "--skip-existing", *flags.split())
    assert f"this run has {flags.split()[0]}" in message


def test_options_that_change_nothing_leave_an_output_finished(main, parrot):
    main("a.flac", "-o", "out/", "-l", "en")
    same = "-m small -l English --beam-size 1 --threads 1 -d cpu --batch-size 2 --word-timestamps"
    assert main("a.flac", "-o", "out/", "--skip-existing", *same.split()).status == 0
    assert parrot.heard == ["a.flac"]


def test_another_recording_of_the_same_name_is_not_called_finished(main, refused):
    main("a.flac", "-o", "out/")
    assert "Skipping 1 of 1" in main(write("copy/a.flac", SAMPLE.read_bytes()), "-o", "out/", "--skip-existing").err
    assert "is the transcript of" in refused(write("b/a.flac", GERMAN.read_bytes()), "-o", "out/", "--skip-existing")


def test_an_output_with_no_record_is_trusted_and_only_the_missing_format_is_made(main):
    write("out/a.txt", "Corrected.\n\nBy hand.\n")
    assert main("a.flac", "-o", "out/", "-f", "txt,srt", "--channel", 0, "--skip-existing").status == 0
    assert set(contents("out")) == {"a.txt", "a.srt"}
    assert Path("out/a.txt").read_text() == "Corrected.\n\nBy hand.\n"


def test_a_cache_that_cannot_be_written_costs_no_result(main, empty_cache):
    empty_cache.write_text("a file")
    done = main("a.flac", "-o", "a.txt")
    assert (done.status, Path("a.txt").read_text(), "cannot record" in done.err) == (0, WHOLE, True)


@pytest.fixture
def unhandled():
    """A signal that the command line leaves alone fails the test, where it would kill pytest."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = [signal.signal(number, lambda *_: None) for number in numbers]
    yield
    for number, handler in zip(numbers, before, strict=True):
        signal.signal(number, handler)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_what_was_done_even_if_it_comes_twice(main, parrot, unhandled, monkeypatch, number):
    parrot.midway = lambda: signal.raise_signal(number)
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(number))
    assert main("a.flac", "-o", "out/", "-f", "txt,srt").status == 128 + number
    assert set(contents("out")) == {"a.partial.txt", "a.partial.srt"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_waits_until_a_finished_result_is_saved(main, unhandled, monkeypatch, number):
    pending = [number]
    monkeypatch.setattr(os, "fsync", lambda _: pending and signal.raise_signal(pending.pop()))
    assert main("a.flac", "-o", "out/", "-f", "txt,srt").status == 128 + number
    assert set(contents("out")) == {"a.txt", "a.srt"}


def test_nohup_is_respected(main, parrot, unhandled):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    parrot.midway = lambda: signal.raise_signal(signal.SIGHUP)
    assert main("a.flac").out == WHOLE


def test_linked_folders_are_searched_once_and_cycles_end(main):
    for name in ("in/real/b.flac", "elsewhere/c.flac"):
        write(name, SAMPLE.read_bytes())
    links = {
        "in/alias": "real",
        "in/far": "../elsewhere",
        "in/up": "..",
        "in/lost": "absent",
        "elsewhere/back": "../in",
    }
    for name, destination in links.items():
        Path(name).symlink_to(destination)
    done = main("in", "-o", "out")
    assert (done.status, set(contents("out"))) == (0, {"real/b.txt", "far/c.txt"})
    assert all(f"passing over in/{name}:" in done.err for name in ("alias", "up", "lost", "far/back"))


def test_pipes_and_devices_in_a_folder_are_passed_over_with_a_word(main, parrot):
    os.mkfifo("z.wav")
    Path("link.mp3").symlink_to("z.wav")
    Path("zero.ogg").symlink_to("/dev/zero")
    done = main(".", "-o", "out")
    assert (done.status, parrot.heard) == (0, ["a.flac"])
    assert all(f"passing over {name}:" in done.err for name in ("z.wav", "link.mp3", "zero.ogg"))
