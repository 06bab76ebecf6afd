/* Signatures in the format of minisign. */
#ifndef STAPYRUN_PACK_SIGNATURE_H
#define STAPYRUN_PACK_SIGNATURE_H

#include "runner/files/elf.h"

/* `key` is a public key's file, or its base64. Dies unless that key signed the message. */
void check_signature(const char *pack, struct bytes message, char *signature, const char *key);

#endif
