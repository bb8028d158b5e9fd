"""Operations on whole matrices, which routines compute from their CSR arrays."""
