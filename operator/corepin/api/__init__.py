"""The models of the CRDs and annotations, from which crds/ and the reference are generated."""
