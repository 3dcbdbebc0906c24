import sys

from attestd.worker.child import main

main(sys.argv[1:])
