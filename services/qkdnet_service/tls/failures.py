"""OpenSSL's reasons for a failed handshake, in words that say what to change."""

import ssl

PLAIN_HTTP = "this port speaks TLS, and the request was plain HTTP; use https://"
LEFT_EARLY = "the client left in the handshake; it may not trust this server's certificate"
_DISTRUST = "the client does not trust this server's certificate; give it the right CA"
_NO_COMMON_GROUND = "the client and this server have no {} in common; see the node's tls.key_type"
_UNTRUSTED_ISSUER = (2, 18, 19, 20, 21)  # X509_V_ERR_…, in OpenSSL's x509_vfy.h
_REASONS = {
    "PEER_DID_NOT_RETURN_A_CERTIFICATE": "the client sent no certificate",
    "HTTP_REQUEST": PLAIN_HTTP,
    "HTTPS_PROXY_REQUEST": "the client took this port for a proxy",
    "WRONG_VERSION_NUMBER": "the client does not speak TLS",
    "UNSUPPORTED_PROTOCOL": "the client offers neither TLS 1.2 nor TLS 1.3",
    "NO_SHARED_CIPHER": _NO_COMMON_GROUND.format("cipher suite"),
    "NO_SHARED_SIGNATURE_ALGORITHMS": _NO_COMMON_GROUND.format("signature algorithm"),
    "NO_SUITABLE_SIGNATURE_ALGORITHM": _NO_COMMON_GROUND.format("signature algorithm"),
    "NO_SUITABLE_KEY_SHARE": "the client and this server have no key-exchange group in common",
    "TLSV1_ALERT_UNKNOWN_CA": _DISTRUST,
    "SSLV3_ALERT_CERTIFICATE_UNKNOWN": _DISTRUST,
    "SSLV3_ALERT_BAD_CERTIFICATE": "the client rejects this server's certificate, or its names",
}
_WRONG_PSK = "the client does not have this port's pre-shared key and its identity"
_PSK_REASONS = {
    "PSK_IDENTITY_NOT_FOUND": "the pre-shared key's identity is not this node's skip_sae",
    "BINDER_DOES_NOT_VERIFY": "the pre-shared key is wrong",
    "DECRYPTION_FAILED_OR_BAD_RECORD_MAC": "the pre-shared key is wrong",
    "RECORD_LAYER_FAILURE": "the pre-shared key is wrong",  # as OpenSSL 3.2 and later have it
    "NO_SHARED_CIPHER": "the client offers no PSK cipher suite with forward secrecy",
    "NO_SUITABLE_SIGNATURE_ALGORITHM": _WRONG_PSK,
    "NO_SHARED_SIGNATURE_ALGORITHMS": _WRONG_PSK,
}


def why_handshake_failed(error: ssl.SSLError, context: ssl.SSLContext) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _UNTRUSTED_ISSUER:
            return "the client's certificate is from a CA that is not trusted; see tls.client_ca"
        return f"the client's certificate is refused: {error.verify_message}"
    reasons = _REASONS | (_PSK_REASONS if context.verify_mode == ssl.CERT_NONE else {})
    reason = error.reason or "an unknown error"
    return reasons.get(reason, f"TLS failed: {reason.lower().replace('_', ' ')}")
