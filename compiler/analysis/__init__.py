"""What the compiler can prove about a program: intervals, affine forms, regions and dependences."""
