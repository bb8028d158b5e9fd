"""sparsewave-pytorch-opt: a second name of sparsewave-opt."""

from sparsewave.tools.opt import run

if __name__ == "__main__":
    run()
