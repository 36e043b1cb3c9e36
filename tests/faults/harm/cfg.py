import sys

import lite

print(open(sys.argv[1]).read())
lite.main()
