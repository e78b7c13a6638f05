//! The few calls into librdkafka that rdkafka's safe API lacks. All of the crate's unsafe code is here.
//!
//! rdkafka panics on a header name that is not UTF-8, cuts one at a zero byte, cannot remove a header and
//! cannot show a producer's settings. Reading and editing the native list leaves other headers as they are.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::{ptr, slice};

use rdkafka::bindings::{self, rd_kafka_conf_res_t, rd_kafka_headers_t, rd_kafka_resp_err_t};
use rdkafka::client::{Client, ClientContext};
use rdkafka::message::{self, BorrowedHeaders, OwnedHeaders};

use crate::format::{Header, STAMP_HEADERS, TraceHeaders};

/// `BorrowedHeaders` has no fields: a reference to one is the address of the native list.
fn list(headers: &BorrowedHeaders) -> *mut rd_kafka_headers_t {
    const { assert!(size_of::<BorrowedHeaders>() == 0) };
    ptr::from_ref(headers).cast_mut().cast()
}

/// Each header's name and value, in order.
pub fn pairs(headers: Option<&BorrowedHeaders>) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    (0..).map_while(move |index| {
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the list is alive and unchanged while it is borrowed. On success, `name` ends in a zero byte
        // and `value` is null or `length` bytes long; both belong to the list.
        unsafe {
            let error = bindings::rd_kafka_header_get_all(list(headers?), index, &mut name, &mut value, &mut length);
            (error == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR).then(|| {
                let value = (!value.is_null()).then(|| slice::from_raw_parts(value.cast(), length));
                (CStr::from_ptr(name).to_bytes(), value)
            })
        }
    })
}

pub fn trace_headers(headers: Option<&BorrowedHeaders>) -> TraceHeaders<'_> {
    pairs(headers).collect()
}

pub fn owned_headers(headers: &[Header]) -> OwnedHeaders {
    append(OwnedHeaders::new_with_capacity(headers.len()), headers)
}

/// Removes any earlier stamp, and adds this one after the other headers.
pub fn replace_stamp(headers: &mut Option<OwnedHeaders>, stamp: &[Header]) {
    let Some(own) = headers.take() else {
        *headers = Some(owned_headers(stamp));
        return;
    };
    for name in STAMP_HEADERS.into_iter().flat_map(CString::new) {
        // SAFETY: we own the list, and nothing is borrowed from it.
        unsafe { bindings::rd_kafka_header_remove(list(own.as_borrowed()), name.as_ptr()) };
    }
    *headers = Some(append(own, stamp));
}

fn append(list: OwnedHeaders, headers: &[Header]) -> OwnedHeaders {
    headers.iter().fold(list, |list, (key, value)| list.insert(message::Header { key, value: Some(value) }))
}

pub fn is_transactional(client: &Client<impl ClientContext>) -> bool {
    setting(client, c"transactional.id", &mut [0; 16]).is_some()
}

pub fn is_gapless(client: &Client<impl ClientContext>) -> bool {
    setting(client, c"enable.gapless.guarantee", &mut [0; 16]) == Some(c"true")
}

/// `None` if there is no limit.
pub fn queue_capacity(client: &Client<impl ClientContext>) -> Option<usize> {
    let mut buffer = [0; 16];
    let digits = setting(client, c"queue.buffering.max.messages", &mut buffer)?;
    digits.to_str().ok()?.parse().ok().filter(|&capacity| capacity > 0)
}

/// Records not yet delivered, and reports not yet polled.
pub fn queued(client: &Client<impl ClientContext>) -> usize {
    // SAFETY: the client is alive while it is borrowed.
    let length = unsafe { bindings::rd_kafka_outq_len(client.native_ptr()) };
    length.try_into().unwrap_or(0)
}

/// As much of a setting as fits the buffer, if it is set.
fn setting<'a>(client: &Client<impl ClientContext>, name: &CStr, buffer: &'a mut [u8; 16]) -> Option<&'a CStr> {
    let mut length = buffer.len();
    // SAFETY: a client's settings live as long as it does and are only read. At most `length` bytes are written.
    let result = unsafe {
        let settings = bindings::rd_kafka_conf(client.native_ptr());
        bindings::rd_kafka_conf_get(settings, name.as_ptr(), buffer.as_mut_ptr().cast(), &mut length)
    };
    CStr::from_bytes_until_nul(buffer).ok().filter(|_| result == rd_kafka_conf_res_t::RD_KAFKA_CONF_OK)
}

/// Adds a header with any name, which only other clients can do.
#[cfg(test)]
pub fn insert_raw(headers: &mut OwnedHeaders, name: &[u8]) {
    let list = list(headers.as_borrowed());
    // SAFETY: we hold the list exclusively, and the name is copied.
    unsafe { bindings::rd_kafka_header_add(list, name.as_ptr().cast(), name.len() as isize, ptr::null(), 0) };
}
