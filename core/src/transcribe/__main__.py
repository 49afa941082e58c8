from transcribe.cli import main

main()
