from perf_sarif.cli import main

main()
