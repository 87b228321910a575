"""Quantum-assisted digital signatures among a signer and two verifiers (García-Cid et al.)."""
